"""The passes that carry out a schedule, each from IR to IR. `pipeline` lists them."""
