"""Code that was compiled elsewhere: PTX, cubins, fatbins and Tile IR."""
