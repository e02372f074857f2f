"""The adaptive margins of TransA and hTransA, and the entity neighbourhoods that they are computed from."""
