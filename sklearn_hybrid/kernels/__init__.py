"""All compiled code. Kernels check no bounds: their callers validate first."""
