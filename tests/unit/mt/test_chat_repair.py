"""A truncated or incomplete chat reply is requested again in parts."""

import pytest

from st.mt.chat.repair import TruncatedReplyError, translate_completely


@pytest.mark.parametrize("separator", [". ", ", ", " "])
def test_truncated_chat_reply_is_requested_in_parts(separator):
    def translate(text):
        if len(text) > 150:
            raise TruncatedReplyError("token limit")
        return text.upper()

    text = separator.join(f"Room {number} is free" for number in range(40))
    assert translate_completely(translate, text, "en") == text.upper()


def test_truncated_chat_reply_for_short_text_is_an_error():
    def translate(_):
        raise TruncatedReplyError("token limit")

    with pytest.raises(TruncatedReplyError):
        translate_completely(translate, "Good morning. Thank you.", "en")


@pytest.mark.parametrize(
    ("first_reply", "expected"),
    [("IT RAINED.", "IT RAINED. WE WENT HOME."), ("IT RAINED, WE WENT HOME.", "IT RAINED, WE WENT HOME.")],
)
def test_chat_reply_with_fewer_sentences_is_replaced_only_if_it_lacks_one(first_reply, expected):
    replies = iter([first_reply])
    output = translate_completely(lambda text: next(replies, text.upper()), "It rained. We went home.", "en")
    assert output == expected
