"""A module for each command: a frozen spec goes in, and a result comes out."""
