"""Passes from IR to IR that decide how a schedule is carried out, so that printers need only print."""
