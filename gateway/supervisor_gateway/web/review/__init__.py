"""The routes of the review page: reading jobs, and acting on them."""
