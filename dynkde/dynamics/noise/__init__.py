"""Seeing through observation noise.

`states` fits a map and its hidden states to a series, with `curve` and `branches`. `posterior`
checks that fit, and `average` gives the map's invariant density, unless deconvolution does better.
`fit` is the entrance, and `flow` removes noise in several dimensions.
"""
