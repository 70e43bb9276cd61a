"""The Gymnasium wrappers that run a task, rules and a shield beside a world."""
