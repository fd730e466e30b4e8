"""Fitting a long conversation into a model's context. That changes what is sent, and never what is stored."""
