"""Writes announcements.tsv, German-English pairs with reordering, and english.tsv, the vocoder's text."""

import random
from collections.abc import Callable
from pathlib import Path

# The alternatives for each slot, as German/English pairs. An underscore stands for a space.
ANNOUNCEMENT_SLOTS = {
    "train": "Zug/train Schnellzug/express Nachtzug/night_train Bus/bus",
    "way": "nach/to aus/from",
    "place": """München/Munich Köln/Cologne Wien/Vienna Mailand/Milan Prag/Prague Warschau/Warsaw Rom/Rome
        Venedig/Venice Brüssel/Brussels Genf/Geneva Berlin/Berlin Paris/Paris Hamburg/Hamburg London/London
        Kopenhagen/Copenhagen Frankfurt/Frankfurt""",
    "day": "heute/today morgen/tomorrow am_Montag/on_Monday am_Freitag/on_Friday am_Sonntag/on_Sunday",
    "why": """eines_Sturms/a_storm eines_Unfalls/an_accident eines_Streiks/a_strike
        einer_Baustelle/building_work einer_Signalstörung/a_signal_failure""",
}
ANNOUNCEMENT_TEMPLATES = [
    (
        "Der {train} {way} {place} fährt um {time} von Gleis {platform} ab.",
        "The {train} {way} {place} leaves platform {platform} at {time}.",
    ),
    ("Um {time} kommt der {train} {way} {place} an.", "The {train} {way} {place} arrives at {time}."),
    (
        "Auf Gleis {platform} wird {day} der {train} {way} {place} halten.",
        "The {train} {way} {place} will stop at platform {platform} {day}.",
    ),
    (
        "Wegen {why} hat der {train} {way} {place} {delay} Minuten Verspätung.",
        "The {train} {way} {place} is {delay} minutes late because of {why}.",
    ),
    (
        "Der {train} {way} {place} fällt {day} wegen {why} aus.",
        "Because of {why}, there is no {train} {way} {place} {day}.",
    ),
    (
        "Reisende nach {place} steigen bitte um {time} in Wagen {platform} ein.",
        "Please board car {platform} at {time} for {place}.",
    ),
]
ENGLISH_TEMPLATES = [
    "{lead}, {who} {did} {a} {kind} {thing} {at} the {thing2}.",
    "{a} {kind} {thing} {may} {do} {a2} {thing2} {how}, {link} {who} {did} it.",
    "{who} {how} {did} {a} {thing} {link} {who2} {did2} {number} {kind} {things}.",
    "{ask} {who} {do} {a} {kind} {things} {at} {name}?",
    "{name} {did} that {kind} {things} {may} {do} {at} {a} {kind2} {thing}.",
    "{lead}, {number} {things} {at} {name} were {how} {kind}.",
]
ENGLISH_SLOTS = {
    "lead": """yesterday meanwhile however of_course in_fact last_year at_first on_Thursday in_January perhaps
        unfortunately after_all for_example this_evening by_then in_August as_usual therefore on_Wednesday""",
    "who": """I you he she we they everyone nobody somebody the_judge my_mother his_brother our_neighbour
        the_president a_woman the_children her_husband the_police their_teacher the_government a_stranger""",
    "a": "the the a this that each another my your his her our their its some no every one any",
    "at": """in on at of with without for from to under over behind beside near through across about into
        against among around before after during beyond towards within""",
    "link": "and but because although while when if so or until unless since whereas",
    "may": "will would can could should must might may won't can't didn't doesn't has_to used_to ought_to",
    "ask": "why_did how_could when_will where_would should can't didn't what_if who_said",
    "how": """quickly never always often really quite almost already hardly usually especially probably just
        still only even very rather completely actually finally suddenly gently loudly slowly badly exactly
        apparently seriously recently simply clearly nearly originally officially extremely barely twice""",
    "did": """said told asked thought knew found gave took made saw heard brought bought caught chose drew
        drove ate felt fought forgot grew held kept left lost meant met paid read sold sent shook showed spoke
        stole taught threw understood wore won wrote built broke began added agreed allowed announced argued
        believed called carried changed claimed closed confirmed described destroyed discovered enjoyed
        explained followed helped imagined included joined killed learned liked loved managed measured moved
        needed noticed offered opened planned played produced pulled pushed raised reached received refused
        remembered reported returned searched signed started suggested touched tried urged used visited wanted
        warned washed watched accused arrested charged admitted voted attacked injured revealed was had""",
    "do": """be have do go come get put let see look work live stay run walk sing swim sleep dream fly jump
        climb cook boil freeze melt burn shine breathe choose throw catch fetch squeeze stretch scratch spread
        split twist whisper shout laugh cry smile think thank know want need help hurt heal feed fill fix mix
        avoid accept achieve affect appear apply arrange become borrow compare consider continue control
        create decide deliver develop discuss divide employ encourage expect improve increase involve observe
        prepare prevent protect provide realise recognise reduce remain require support survive travel""",
    "kind": """good bad big small long short high low old young new early late hot cold warm cool wet dry dark
        bright heavy light thick thin wide narrow deep rich poor strong weak happy angry proud brave calm
        quiet noisy rough smooth sharp sweet sour fresh clean dirty empty full whole huge tiny red orange
        yellow green blue purple brown black white grey golden wooden beautiful ugly strange famous dangerous
        important different difficult easy possible public private political national international local
        social economic financial medical military natural personal popular special various similar serious
        certain common foreign former future general human legal major modern nervous obvious perfect previous
        terrible useful valuable violent wonderful wrong right free true first second third fourth other
        ancient curious electric expensive generous guilty healthy innocent jealous lucky urgent visual""",
    "thing": """time year day week month night morning world country city village street road bridge house
        home room door window floor roof wall garden field forest mountain valley river ocean island beach sky
        cloud rain snow wind fire earth stone metal glass paper book letter word story picture song film game
        team ball match goal player coach school student lesson question answer problem idea reason result
        family father sister daughter son baby boy girl friend doctor nurse lawyer soldier farmer author queen
        king minister officer leader member body head face eye ear nose mouth tooth tongue throat shoulder arm
        hand finger thumb leg knee foot heart blood brain voice dog cat horse cow sheep pig bird fish mouse
        lion zebra shark spider tree flower leaf apple banana lemon potato onion bread cheese butter sugar egg
        milk coffee juice water dinner kitchen table chair spoon knife bottle cup box bag shirt shoe coat
        jacket watch clock key coin money price market shop bank company business office job meeting report
        plan project system computer phone camera machine engine wheel car truck ship plane airport journey
        church hospital library museum theatre prison court law war peace power energy health science history
        language music culture nature weather election campaign party committee decision agreement statement
        information investigation situation education opportunity community university television vision
        pleasure treasure garage measure choice noise toy oil crowd ground sound south north east west edge
        age page change chance danger damage evidence experience example attention authority economy industry
        policy security service society technology temperature vehicle victim witness youth zone growth truth
        strength breath square screen spring structure quarter rhythm pressure purpose region resource""",
    "name": """America Europe Africa Asia China India Japan Russia Australia Canada Mexico Brazil Egypt France
        Germany Spain Scotland Ireland Wales England Washington California Texas Chicago Boston Manchester
        John Mary David Sarah Michael Elizabeth George Susan William Jennifer Thomas Rachel Charles Lucy Joe
        Smith Johnson Williams Brown Jones Miller Wilson Taylor Clark Murphy Hughes Edwards Roberts""",
}


def generate_announcement(rng: random.Random) -> tuple[str, ...]:
    """Return a random announcement in German and in English."""
    pairs = {
        slot: rng.choice(words.split()).replace("_", " ").split("/")
        for slot, words in ANNOUNCEMENT_SLOTS.items()
    }
    hour, minute = rng.randint(1, 12), rng.randrange(10, 60, 5)
    pairs["time"] = [f"{hour} Uhr {minute}", f"{hour}:{minute}"]
    pairs["platform"], pairs["delay"] = [rng.randint(10, 29)] * 2, [rng.randrange(10, 95, 5)] * 2
    return tuple(
        template.format_map({slot: pair[language_index] for slot, pair in pairs.items()})
        for language_index, template in enumerate(rng.choice(ANNOUNCEMENT_TEMPLATES))
    )


def generate_english_sentence(rng: random.Random) -> tuple[str]:
    """Return a meaningless sentence of common words. Such sentences cover most phonemes in many contexts."""
    slots = {
        name + suffix: rng.choice(words.split()).replace("_", " ")
        for name, words in ENGLISH_SLOTS.items()
        for suffix in ("", "2")
    }
    noun = rng.choice(ENGLISH_SLOTS["thing"].split())
    plural = noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")
    text = rng.choice(ENGLISH_TEMPLATES).format(
        **slots, things=plural, number=int(3 * 1000 ** rng.random() ** 2)
    )
    return (text[0].upper() + text[1:],)


def write_tsv(
    file_name: str, header: str, generate_row: Callable[[random.Random], tuple[str, ...]], row_count: int
) -> None:
    """Write `row_count` distinct rows from `generate_row`, with IDs, to `file_name` beside this script."""
    rng, rows = random.Random(0), {}
    while len(rows) < row_count:
        rows[generate_row(rng)] = None
    lines = [f"id\t{header}", *("\t".join([str(row_id), *row]) for row_id, row in enumerate(rows, 1))]
    Path(__file__).with_name(file_name).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    write_tsv("announcements.tsv", "de\ten", generate_announcement, 1300)
    write_tsv("english.tsv", "en", generate_english_sentence, 620)
