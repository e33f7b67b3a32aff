"""The searches of CTC and HMM heads, which score every class at every frame."""
