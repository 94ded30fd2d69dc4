"""The hints in a provider's words."""

import pytest

from chatledger.models.chunks import provider_error
from chatledger.models.errors import ProviderDisconnected, classify

# ruff: noqa: E501
TOO_LONG = [
    ("This model's maximum context length is 8192 tokens. However, you requested 9000", 8192),
    ("Your input exceeds the context window of this model.", None),
    ("Input tokens exceed the configured limit of 272,000 tokens.", 272_000),
    ("prompt is too long: 213462 tokens > 200000 maximum", 200_000),
    ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", 198_000),
    ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575),
    ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
    ("request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
    ({"message": "try increasing it", "type": "exceed_context_size_error", "n_ctx": 2048}, 2048),
    ("the input length exceeds the context length", None),
    ("prompt too long; exceeded max context length by 1200 tokens", None),
    ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
    ("Please reduce the length of the messages or completion.", None),
    ("<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", None),
    ("Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000", 30_000),
    ("This model's maximum prompt length is 131072 but the request contains 537812", 131_072),
    ("However, the model is loaded with context length of only 32768 tokens", 32768),
    ({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}, None),
]  # fmt: skip
REFUSED = [
    (404, "No endpoints found that support image input"),
    (500, "Could not process image"),
    (400, "You uploaded an unsupported image. Please make sure your image is valid."),
    (400, "Invalid content type. image_url is only supported by certain models."),
    (400, "messages[1]: unknown variant `image_url`, expected `text`"),
    (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
    (400, {"message": "Invalid value: 'ogg'.", "param": "messages[0].content[0].input_audio.format"}),
    (400, "The PDF specified was not valid."),
    (400, "Qwen/Qwen3-8B is not a multimodal model"),
    (400, {"message": "The response was filtered", "code": "content_filter", "param": "prompt"}),
    (400, "Content Exists Risk"),
    (None, {"message": "Input data may contain inappropriate content.", "code": "data_inspection_failed"}),
    (403, 'openai/gpt-4o requires moderation on OpenAI. Your input was flagged for "violence".'),
]  # fmt: skip
NEITHER = [
    (429, "This would exceed the rate limit of 20,000 input tokens per minute. Reduce the prompt length"),
    (429, "Too many tokens: the prompt is too long for your image quota"),
    (429, "You have used up your image quota"),
    (401, "No access to image input"),
    (403, "This key may not use vision models"),
    (400, "max_tokens is too large: 50000. This model supports at most 16384 completion tokens"),
    (400, "Invalid schema for function 'read_file': 'file' is not of type 'object'"),
    (400, "The model `llama-3.2-90b-vision-preview` has been decommissioned"),
    (400, "Invalid model: image-reader"),
    (400, "API key not valid. Please pass a valid API key."),
    (400, {"message": "Failed to call a function", "failed_generation": "prompt is too long image"}),
]  # fmt: skip


@pytest.mark.parametrize("status", [400, 422, None])
@pytest.mark.parametrize(("said", "limit"), TOO_LONG)
def test_a_prompt_that_is_too_long_is_recognised_with_its_limit(said, limit, status):
    error = provider_error({"error": said}, status)
    assert (error.context_exceeded, error.context_limit) == (True, limit)
    assert not error.refused_content


@pytest.mark.parametrize(("status", "said"), REFUSED)
def test_refused_input_is_recognised(status, said):
    error = provider_error({"error": said}, status)
    assert (error.refused_content, error.context_exceeded) == (True, False)


@pytest.mark.parametrize(("status", "said"), NEITHER)
def test_other_failures_do_not_blame_the_input(status, said):
    error = provider_error({"error": said}, status)
    assert not error.refused_content
    assert (error.context_exceeded, error.context_limit) == (False, None)


def test_our_own_failures_do_not_blame_the_input():
    assert not ProviderDisconnected("cannot be reached: too many open files").refused_content
    assert classify(ValueError("prompt is too long")) is None


def test_a_failure_is_found_behind_a_frameworks_own_error():
    wrapper = RuntimeError("the agent failed")
    wrapper.__cause__ = provider_error("prompt is too long", 400)
    assert classify(wrapper).context_exceeded
