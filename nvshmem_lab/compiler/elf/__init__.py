"""The formats that hold machine code: cubins and fatbins."""
