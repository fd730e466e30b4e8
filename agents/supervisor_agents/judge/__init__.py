"""The judge service, which decides whether an agent stopped too early. judging.py has its stages."""
