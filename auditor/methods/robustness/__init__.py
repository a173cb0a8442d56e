"""Attacks, CLEVER and corruptions, as mathematics over arrays and callables."""
