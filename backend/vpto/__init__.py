"""Lowers VMI to the VPTO of A5. Lane `i` of every vector is lane `i` of its run of registers."""
