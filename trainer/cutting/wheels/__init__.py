"""From a trigger wheel's or an encoder's signal to crank angle.

`edges` finds when each tooth passes. `groups` gathers the edges between gaps. `gaps` and `index`
give each edge its position on the wheel, and `crank` joins those into one angle against time.
`recognition` works the other way, from the edges to the wheel that made them.
"""
