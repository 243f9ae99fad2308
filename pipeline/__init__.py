"""The DVC stages: each reads params and files, calls the library `farfield`, and writes files."""
