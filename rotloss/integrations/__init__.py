"""rotloss in other frameworks. Each module imports its own framework, and ``import rotloss`` imports none of them."""
