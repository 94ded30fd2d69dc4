from examples import local_model
from tests.rig.provider import Gate


def small_model(request):
    if "Transcript:" in request.last_user_text:
        return ["Ada lives in Oslo."]
    return ["Once upon a time. " * 3, Gate()] if "story" in request.last_user_text else ["Yes."]


async def test_the_conversation_has_a_cancel_and_a_summary(ledger, provider, capsys):
    provider.default = small_model
    await local_model.converse(ledger)
    printed = capsys.readouterr().out
    assert "Once upon a time.  [cancelled]" in printed
    assert "Summary: Ada lives in Oslo." in printed
    assert "Ada lives in Oslo." in str(provider.requests[-1].body["messages"])
