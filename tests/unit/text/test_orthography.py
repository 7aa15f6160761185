"""Targets with a script, and full-width punctuation."""

import pytest

from st.text.glossary.entries import Glossary
from st.text.orthography import Orthography


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("zh-TW", "他理发后发现头发在里面", "他理髮後發現頭髮在裡面"),
        ("zh-Hant", "這是简体和繁體", "這是簡體和繁體"),
        ("zh-HK", "里面", "裏面"),
        ("zh-CN", "歡迎來到會議", "欢迎来到会议"),
        ("zh", "你好,世界。", "你好，世界。"),
        ("zh", "真的吗?! 是的; 他说: 好.", "真的吗？！是的；他说：好。"),
        ("zh", "我用Python,你用Java?", "我用Python，你用Java？"),
        ("zh", "世卫组织 (WHO) 的f(x)", "世卫组织（WHO）的f(x)"),
        ("zh", "下午3:30付1,000.50元,谢谢", "下午3:30付1,000.50元，谢谢"),
        ("zh", "见https://a.org/中国?b=1,2或文件.txt", "见https://a.org/中国?b=1,2或文件.txt"),
        ("zh", '他说"Hello, world!"和U.S.的...', '他说"Hello, world!"和U.S.的...'),
        ("zh", "Hello, world!", "Hello, world!"),
        ("ja", "はい,元気ですか?", "はい、元気ですか？"),
        ("ko", "안녕, 세상?", "안녕, 세상?"),
        ("sr-Latn", "Љубав и ЊЕГОШ, Google.", "Ljubav i NJEGOŠ, Google."),
        ("sr-Cyrl", "Ljubav i NJEGOŠ. Здраво, Google.", "Љубав и ЊЕГОШ. Здраво, Google."),
        ("sr-Cyrl", "Vidi Windows, MP3 i https://a.rs/put", "Види Windows, MP3 и https://a.rs/put"),
    ],
)
def test_text_is_converted_to_the_script_and_punctuation_of_the_target(target, text, expected):
    assert Orthography(target).convert_text(text) == expected


def test_glossary_name_is_not_transliterated():
    assert Orthography("sr-Cyrl", Glossary([{"": "Nokia"}])).convert_text("To je Nokia") == "То је Nokia"
