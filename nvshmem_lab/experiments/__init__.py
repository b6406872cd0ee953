"""Tools for looking into a kernel: sliders, sweeps over sizes, and plots."""
