"""HARMLESS: a mixture of processes, adapted to each subject and informed by a graph."""
