import pyarrow as pa
import pytest

from competition.cleaning.language import is_english


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("How do I get to Los Angeles from the café?", True),
        ("password reset failing", True),
        ("¿Cómo puedo cambiar la contraseña de mi cuenta?", False),
        ("Wie kann ich mein Passwort in der App sehen?", False),
        ("如何学习Python？", False),
    ],
)
def test_language(text, english):
    assert is_english(pa.array([text])) == english
