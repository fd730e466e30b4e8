"""Running Git, and reading and writing its trees and commits. Nothing here knows about jobs."""
