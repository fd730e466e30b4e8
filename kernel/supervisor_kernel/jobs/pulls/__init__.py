"""A job on its forge: opening its pull request, and acting on what happens to that."""
