"""`smalti run` puts this folder on the path of the program that it runs."""
