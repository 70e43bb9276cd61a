"""Pictures of machines, worlds, policies and learning, and the pages that gather them."""
