"""An archive that tests and times Smalti on a machine that has a GPU and nothing else."""
