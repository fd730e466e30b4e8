"""Issues and pull requests, on GitHub, GitLab, Gitea and Forgejo. The tool host serves this."""
