"""How other tools' objects and calls become ours. Each needs its tool only when it is used."""
