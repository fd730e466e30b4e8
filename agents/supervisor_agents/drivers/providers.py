"""The well-known model providers."""

# For the judge.
SMALL_MODEL_BY_HOST = {"api.openai.com": "gpt-6-luna", "api.anthropic.com": "claude-haiku-5-5"}
# For an agent in a sandbox whose own settings name no address.
HOSTS_BY_PROVIDER = {
    "anthropic": ["api.anthropic.com"],
    "openai": ["api.openai.com", "chatgpt.com", "auth.openai.com"],
    "google": ["generativelanguage.googleapis.com"],
    "openrouter": ["openrouter.ai"],
    "opencode": ["opencode.ai"],
    "github-copilot": ["*.githubcopilot.com"],
    "deepseek": ["api.deepseek.com"],
    "groq": ["api.groq.com"],
    "mistral": ["api.mistral.ai"],
    "xai": ["api.x.ai"],
}
KEYS_OF_PROVIDERS = [
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY"),
    *("DEEPSEEK_API_KEY", "GROQ_API_KEY", "MISTRAL_API_KEY", "XAI_API_KEY"),
]
