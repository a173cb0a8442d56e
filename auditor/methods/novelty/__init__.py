"""How unlike the reference an input is: detectors, surprise and activation states."""
