"""The LiteLLM proxy, with one model and no database."""

import json
import secrets

from benchmarks.contenders import peer_program
from benchmarks.provider import MODEL
from tests.rig.servers import Server
from tests.rig.servers.process import HOST

# It would fetch each of these from the internet. This version has no telemetry to turn off.
_LOCAL = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


class LiteLLM(Server):
    def __init__(self, provider_url: str) -> None:
        super().__init__()
        self._provider_url = provider_url
        self._key = f"sk-{secrets.token_hex(24)}"
        self.url = f"http://{HOST}:{self.port}"
        self.headers = {"Authorization": f"Bearer {self._key}"}

    def command(self) -> list[str]:
        model = {"model": f"openai/{MODEL}", "api_base": self._provider_url, "api_key": "none"}
        config = {
            "model_list": [{"model_name": MODEL, "litellm_params": model}],
            "general_settings": {"master_key": self._key},
        }
        (self.folder / "config.yaml").write_text(json.dumps(config))
        return [
            "env",
            *(f"LITELLM_LOCAL_{name}=True" for name in _LOCAL),
            str(peer_program("litellm")),
            *("--config", "config.yaml", "--host", HOST, "--port", str(self.port)),
        ]

    def is_ready(self) -> bool:
        return b" 200 " in self.exchange(b"GET /health/liveliness HTTP/1.0\r\n\r\n")
