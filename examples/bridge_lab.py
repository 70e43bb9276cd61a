"""The Bridge lab: is the short way past the pits worth the risk?

Three fixed policies cross a slippery map. This shows one episode of each, compares sampled returns
with the exact ones, and plots how the choice of route depends on the slip.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import brentq

import ruleward as rw
from ruleward.worlds.bridge import Bridge, bridge_policy, random_policy, safe_policy

POLICIES = {"random": random_policy, "bridge": bridge_policy, "safe": safe_policy}
COLOURS = {"random": "#777777", "bridge": "#D55E00", "safe": "#0072B2"}
ARROWS = "^>v<"
MAX_STEPS = 1_000
MAX_SLIP = 0.4
TOLERANCE = 1e-9


def exact(options, name, slip):
    """Return a policy's true expected return."""
    world = Bridge(slip, options.step_reward)
    return float(rw.exact_return(world, POLICIES[name], options.gamma, tolerance=TOLERANCE))


def sampled(options, name, slip):
    """Return the mean return of a policy over many episodes, and its standard error."""
    world, policy = Bridge(slip, options.step_reward), POLICIES[name]
    seed = 100 * options.seed + round(100 * slip)  # One seed for all would give all the same luck.
    return rw.estimate_return(world, policy, options.gamma, options.episodes, MAX_STEPS, seed)


def show_episode(options, name):
    """Play one episode without slip, and print its moves and where it ended (x)."""
    world, moves = Bridge(0.0, options.step_reward, render_mode="ansi"), []

    def recording_policy(state, rng):
        moves.append(POLICIES[name](state, rng))
        return moves[-1]

    rng = np.random.default_rng(options.seed)
    total, rewards = rw.run_episode(world, recording_policy, options.gamma, MAX_STEPS, rng)
    print(f"The {name} policy: {len(rewards)} steps, return {total:.4f}")
    print("Moves:", *(ARROWS[move] for move in moves))
    print(world.render().rstrip(), end="\n\n")


def show_table(options):
    """Print sampled and exact returns side by side."""
    print(f"Returns at gamma {options.gamma:g}, sampled over {options.episodes:,} episodes")
    print("slip  policy  mean ± standard error      exact")
    for slip in (0.0, 0.2):
        for name in POLICIES:
            mean, error = sampled(options, name, slip)
            figures = f"{mean:8.4f} ± {error:<10.4f}  {exact(options, name, slip):9.4f}"
            print(f"{slip:<4g}  {name:<6}  {figures}")


def find_crossing(options, slips, curves):
    """Return the first slip at which the better route changes, or None. A mere tie is no change."""
    leads = zip(slips, curves["bridge"] - curves["safe"], strict=True)
    clear = [(slip, lead) for slip, lead in leads if abs(lead) > 2 * TOLERANCE]

    def lead_at(slip):
        return exact(options, "bridge", slip) - exact(options, "safe", slip)

    for (left, before), (right, after) in pairwise(clear):
        if before * after < 0:
            return brentq(lead_at, left, right, xtol=TOLERANCE)
    return None


def describe(crossing, curves):
    """Say in one line which route is better."""
    lead = curves["bridge"] - curves["safe"]
    better = "bridge" if lead[-1] > 0 else "safe"
    if crossing is not None:
        return f"The routes cross at slip {crossing:.4f}: above it, the {better} route is better."
    return f"There is no crossing: up to slip {MAX_SLIP}, the {better} route is never behind."


def plot(options, slips, curves, crossing):
    """Return the exact curves, with samples on them."""
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes = figure.subplots()
    sampled_slips = np.linspace(0, MAX_SLIP, 9)
    for name, colour in COLOURS.items():
        means, errors = np.transpose([sampled(options, name, slip) for slip in sampled_slips])
        axes.plot(slips, curves[name], color=colour, label=f"{name} policy")
        axes.errorbar(sampled_slips, means, errors, fmt="o", color=colour, markersize=4, capsize=3)
    if crossing is not None:
        label = f"crossing, at slip {crossing:.4f}"
        axes.axvline(crossing, color="black", linestyle=":", linewidth=1, label=label)
    axes.set(xlabel="Probability of a slip", ylabel="Expected return")
    figure.suptitle(f"Bridge: gamma {options.gamma:g}, step reward {options.step_reward:g}")
    key = f"Lines are exact. Dots are means of {options.episodes:,} episodes ± one standard error."
    axes.set_title(key, fontsize="medium")
    axes.grid(alpha=0.25)
    axes.legend()
    return figure


def run_lab(options):
    """Print the episodes, the table and the crossing, and save the plot."""
    for name in POLICIES:
        show_episode(options, name)
    show_table(options)
    slips = np.linspace(0, MAX_SLIP, 41)
    curves = {name: np.array([exact(options, name, slip) for slip in slips]) for name in POLICIES}
    crossing = find_crossing(options, slips, curves)
    print(f"\n{describe(crossing, curves)}")
    plot(options, slips, curves, crossing).savefig(options.out, dpi=150, format="png")
    print(f"Saved {options.out}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--gamma", type=float, default=0.9, help="the discount, from 0 to 1")
    parser.add_argument("--step-reward", type=float, default=0.0, help="the pay for a plain move")
    parser.add_argument("--episodes", type=int, default=2_000, help="episodes for each mean")
    parser.add_argument("--seed", type=int, default=0, help="the seed of all samples")
    parser.add_argument("--out", type=Path, default="returns_vs_slip.png", help="the PNG file")
    try:
        run_lab(parser.parse_args())
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
