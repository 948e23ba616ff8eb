"""Data augmentation: synthetic cycles, so that an estimate of CA50 holds beyond a campaign's runs.

A block answers cylinder pressure linearly, with resonances that are fixed in hertz. To make a
synthetic cycle, crankwise takes a real one, subtracts the vibration that its pressure caused, and
adds the vibration of a shifted burn. Valves, piston slap, other cylinders and noise stay as they
were. Where the firmware measures the crank's speed too, that changes with the burn's torque.

For an estimate of knock, `knock.py` makes weaker copies of the recorded ringing.
"""
