"""Completing asynchronous translations in order."""

import threading

from st.events import Segment, Skipped, Text, Word
from st.mt.queue import TranslationQueue
from st.text.glossary.entries import NO_GLOSSARY
from tests.support.jobs import run_job
from tests.support.model_plugins import LibraryFailingTranslator, UpperCaseTranslator

SOURCE_WORDS = [
    Word(f" {text}", index, index + 1, 1) for index, text in enumerate("Hello. The library. Bye.".split())
]
SOURCE_EVENTS = [
    Text("de", 0, " Hello. The", " libr"),
    Text("de", 0, " library. Bye.", ""),
    Segment.from_words("de", 0, "en", SOURCE_WORDS),
]


def submit_events(queue, events, translator):
    pair_translator = run_job(translator.load_pair("en", "de", allow_download=False))
    return queue.submit_events(events, {"de": pair_translator}, NO_GLOSSARY)


def drain_queue(queue):
    events = []
    while not queue.is_drained:
        queue.wait_briefly()
        events += queue.collect_events()
    return events


def test_other_targets_do_not_wait_and_each_target_stays_in_order():
    class BlockedTranslator(UpperCaseTranslator):
        def translate(self, text, source_lang, target_lang):
            assert may_translate.wait(30)
            return text.upper()

    queue, may_translate = TranslationQueue(), threading.Event()
    transcript, german_speech = Text("en", 0, " Hello.", ""), Text("de", 1, " Hallo.", "")
    assert submit_events(queue, [*SOURCE_EVENTS, transcript], BlockedTranslator()) == [transcript]
    assert queue.submit_events([german_speech], {}, NO_GLOSSARY) == queue.collect_events() == []
    may_translate.set()
    *texts, segment, last_event = drain_queue(queue)
    assert [text.committed for text in texts] == [" HELLO.", " THE LIBRARY.", " BYE."]
    assert (segment.text, segment.start_s, segment.end_s) == ("HELLO. THE LIBRARY. BYE.", 0, 4)
    assert last_event == german_speech


def test_failure_skips_the_rest_of_the_segment_and_hides_the_exception_text():
    submit_events(queue := TranslationQueue(), SOURCE_EVENTS, LibraryFailingTranslator())
    text, segment, skipped = drain_queue(queue)
    assert (text.committed, segment.text) == (" HELLO.", "HELLO.")
    message = "The translator LibraryFailingTranslator failed (ConnectionError)."
    assert skipped == Skipped("de", 0, 4, "translator_failed", message, 0, "The library. Bye.")
