"""Published BLEU scores of the models that can be default translators.

The scores are those of the Language Technology group of the University of Helsinki:
https://github.com/Helsinki-NLP/OPUS-MT-leaderboard for Opus-MT, and
https://github.com/Helsinki-NLP/External-MT-leaderboard for M2M100. They are on FLORES-200 devtest, or on
FLORES-101 devtest where a language has only that. A score with `*` is on another test set (NTREX-128,
Tatoeba, TICO-19 or newstest2020), because the pair has no usable FLORES score for one of its models.

A row `SOURCE> TARGET SCORE ...` lists pairs from one language, and `>TARGET SOURCE SCORE ...` pairs into
one. The five-language tables leave the other language out: their columns are de, en, fr, pt and es, and `-`
is a score that is not listed. Opus-MT tables omit most scores that are under 5 or that another model beats.
"""

from collections.abc import Iterator
from functools import cache

M2M100_MODEL = "facebook/m2m100_418M"

Pair = tuple[str, str]

_M2M100_TABLE = """
en> af 26.8 am 0.4 ar 19.3 ast 20.7 az 7.4* ba 0.6 be 3.5 bg 32.6 bn 7.3 br 0.0* bs 23.4 ca 35.9 ceb 10.7
en> cs 24.8 cy 2.4 da 36.2 de 28.2 el 21.5 es 22.2 et 19.1 fa 19.8 ff 0.3 fi 16.4 fr 39.0 fy 12.4* ga 0.1
en> gd 1.4 gl 29.5 gu 0.2 ha 2.4 he 20.2 hi 26.2 hr 23.0 ht 9.1 hu 20.6 hy 4.4 id 35.9 ig 2.5 ilo 5.5
en> is 11.6 it 23.6 ja 24.5 jv 11.7 ka 0.4 kk 1.0 km 1.7 kn 0.1 ko 23.6 lb 8.4 lg 0.9 ln 1.2 lo 4.0 lt 20.0
en> lv 21.6 mk 25.9 ml 2.1 mn 1.9 mr 4.8 ms 34.7 my 0.3 ne 1.6* nl 21.3 no 42.9* oc 19.1 pa 1.3 pl 16.1
en> ps 4.2 pt 40.3 ro 32.3 ru 22.5 sd 3.4 si 3.1 sk 25.6 sl 22.1 so 0.4 sq 35.5* sr 25.5 ss 1.1 su 9.4
en> sv 36.5 sw 21.0* ta 2.3 th 7.4 tl 13.3 tn 0.9 tr 20.3 uk 21.9 ur 14.1 uz 0.7 vi 33.3 wo 0.6 xh 2.1
en> yi 0.5* yo 1.0 zh 26.0* zu 2.2
>en af 43.7 am 6.4 ar 29.2 be 11.0 bg 32.8 bn 23.9 bs 30.9 ca 36.7 cs 31.7 da 38.9 de 34.4 el 27.3 es 22.8
>en et 28.3 fa 27.0 fi 25.7 fr 36.4 gl 32.5 ha 6.7 he 31.8 hi 29.6 hr 29.0 ht 18.1 hu 27.1 hy 14.8 id 33.2
>en ig 6.2 ilo 8.6 is 20.4 it 25.9 ja 18.7 jv 16.2 ka 7.7 kk 4.0 km 10.3 kn 0.4 ko 20.6 lb 21.7 lg 2.8
>en ln 2.7 lo 10.5 lt 25.9 lv 26.9 mk 33.0 ml 15.3 mn 9.3 mr 19.4 ms 34.3 my 4.6 ne 15.7* nl 25.2 no 46.0*
>en oc 35.8 pa 12.0 pl 22.2 ps 13.0 pt 39.9 ro 34.4 ru 26.6 sd 3.8 si 15.9 sk 30.2 sl 26.9 so 3.2 sq 44.7*
>en sr 31.9 ss 5.4 su 16.1 sv 39.9 sw 26.2* ta 8.0 th 16.7 tl 17.6 tn 2.7 tr 28.5 uk 27.9 ur 15.6 uz 1.4
>en vi 27.6 wo 2.3 xh 10.6 yi 2.0* yo 2.7 zh 21.5* zu 10.6
de> af 17.7 am 0.3 ar 13.9 ast 15.9 ba 0.5 be 2.4 bg 25.8 bn 5.2 bs 19.3 ca 26.6 ceb 6.5 cs 20.7 cy 1.6
de> da 28.3 el 17.2 es 19.5 et 16.4 fa 15.0 ff 0.1 fi 13.9 fr 29.2 ga 0.1 gd 0.7 gl 24.0 gu 0.2 ha 1.3
de> he 14.5 hi 18.7 hr 19.1 ht 6.8 hu 17.7 hy 3.4 id 25.0 ig 1.8 ilo 3.2 is 9.7 it 20.4 ja 21.7 jv 7.5 ka 0.5
de> kk 0.9 km 1.3 kn 0.1 ko 19.9 lb 8.8 lg 0.5 ln 0.8 lo 2.6 lt 16.8 lv 9.0 mk 20.8 ml 1.5 mn 1.3 mr 3.4
de> ms 23.7 my 0.3 nl 19.7 oc 13.8 pa 0.8 pl 15.1 ps 3.1 pt 28.6 ro 25.4 ru 19.4 sd 2.4 si 2.0 sk 22.1
de> sl 19.9 so 0.1 sr 19.7 ss 0.9 su 6.0 sv 27.9 ta 1.2 th 7.1 tl 9.8 tn 0.5 tr 15.7 uk 17.5 ur 10.5 uz 0.6
de> vi 26.8 wo 0.4 xh 1.4 yo 0.6 zu 1.5
"""

_OPUS_MT_PREFIX = "Helsinki-NLP/opus-mt-"
_FROM_FIVE = "tc-bible-big-deu_eng_fra_por_spa-{}"
_INTO_FIVE = "tc-bible-big-{}-deu_eng_fra_por_spa"

# Models from German, English, French, Portuguese and Spanish into a language family.
_FROM_FIVE_TABLES = {
    "afa": """
        >ha 12.5 22.7 14.8 15.0 10.7
        >so 6.4 10.8 7.8 7.4 5.9""",
    "bat": """
        >lt 22.4 28.2 23.1 23.3 17.0
        >lv 16.7* - 15.8* 17.4* 16.8*""",
    "bnt": """
        >lg - 6.5 - - -
        >ln 11.0 15.5 13.9 13.1 10.4
        >sn 5.7 10.7 7.8 5.5 -
        >ss - 8.0 - - -
        >sw 20.3* 29.9* 20.6* 19.6* 19.7*
        >tn 13.6 19.4 12.5 11.0 8.7
        >xh 6.0 15.1 8.9 6.8 5.1
        >zu - 15.7 5.9 - -""",
    "fiu": """
        >et 21.4 26.1 21.1 15.6 15.1
        >fi 18.5 23.1 18.4 18.6 13.7
        >hu 21.9 26.8 21.1 21.8 16.4""",
    "gmq": """
        >da 35.7 47.4 34.6 36.6 25.4
        >fo 11.6 14.3 8.1 11.3 7.9
        >is 20.2 24.5 18.8 20.2 15.0
        >nn 24.2 33.6 24.4 26.2 18.9
        >no 53.4* 56.0* 59.4* 57.9* 61.3*
        >sv 34.9 46.4 33.2 34.6 23.6""",
    "gmw": """
        >af 26.6 40.6 26.9 27.8 18.2
        >de - 38.3 30.3 30.8 21.7
        >lb 22.1 22.4 18.6 12.1 8.8
        >nl 24.1 27.1 23.0 23.1 18.1
        >yi - 9.8* 9.5* - 8.9*""",
    "iir": """
        >bn 11.0 17.6 11.6 10.8 8.9
        >fa 15.9 22.2 16.4 16.0 12.7
        >hi 22.8 34.0 23.3 24.3 16.9
        >mr 9.6 15.3 9.6 8.8 6.9
        >pa 11.5 17.3 12.0 11.1 8.5
        >ps 7.8* 9.0* 7.5* 8.0* 7.9*
        >si 7.6 11.4 7.7 8.1 5.7
        >tg 12.5 18.2 14.1 13.1 10.5
        >ur 14.9 20.7 14.7 15.3 11.3""",
    "inc": """
        >as - 6.4 - - -
        >bn 11.6 17.7 11.6 10.8 8.6
        >gu 12.5 23.4 12.4 11.0 8.2
        >hi 22.7 34.9 23.1 23.9 16.4
        >mr 9.6 15.4 9.3 9.1 6.6
        >ne 5.8* 9.0* 5.8* 5.8* 6.1*
        >pa 10.5 17.7 10.6 8.9 7.4
        >si 7.2 12.5 7.9 7.9 6.0
        >ur 14.6 20.6 14.3 14.5 11.1""",
    "itc": """
        >ast 23.0 28.3 22.7 24.0 16.3
        >ca 33.1 43.8 35.6 37.0 23.1
        >es 24.7 28.0 25.0 26.0 -
        >fr 38.1 50.5 - 41.3 28.5
        >gl 29.1 36.4 31.3 31.1 22.1
        >ht 16.3 21.7 21.2 18.1 13.0
        >it 26.8 30.6 27.9 27.4 22.8
        >la 16.1* 24.7* 6.0* 11.8* 27.0*
        >oc 23.4 36.5 29.6 28.1 17.4
        >pt 36.1 50.4 38.4 - 26.2
        >ro 32.1 41.6 33.3 34.3 23.9""",
    "mkh": """
        >vi 33.9 42.6 34.6 35.9 28.1""",
    "mul": """
        >br - 9.3* - - -
        >cy - 24.6 - - -
        >eu 8.4 10.9 - - -
        >fy - 17.9* - - -
        >ga 11.8 16.8 - - -
        >gd 5.9 8.0 - - -
        >hy - 5.8 - - -
        >ig - 10.5 - - -
        >mi 7.5 - - - -
        >tl 16.8 24.3* - - -""",
    "pqw": """
        >ceb 18.5 32.8 15.6 20.2 15.7
        >id 25.1 45.7 27.6 30.4 20.0
        >ilo 16.5 24.4 18.0 18.5 14.9
        >jv 15.4 27.7 14.2 15.7 10.6
        >mg 9.1 15.1 11.5 10.0 8.4
        >ms 16.1 25.5 17.7 17.5 12.1
        >su 10.3 18.0 11.6 11.7 8.8
        >tl 13.8* 23.3* 14.3* 14.9* 14.3*""",
    "sem": """
        >am 6.4 10.2 - - -
        >ar 19.4 29.3 19.4 20.6 14.2
        >he 22.1 32.3 23.4 24.1 16.1
        >mt 21.1 39.7 24.6 24.5 15.0""",
    "sla": """
        >be 12.3 13.4 11.8 11.4 10.3
        >bg 32.5 43.1 32.7 33.9 25.1
        >bs - 43.8* - - -
        >cs 26.8 33.0 25.9 26.5 18.6
        >hr 27.1 33.0 26.4 26.6 19.4
        >mk 27.5 35.2 27.5 27.9 21.1
        >pl 19.7 21.8 19.4 19.1 16.3
        >ru 25.9 31.4 25.7 26.1 19.7
        >sk 14.0 34.2 12.7 12.7 9.7
        >sl 26.4 31.3 26.1 26.1 20.0
        >sr 27.0 35.6 27.2 28.7 20.1
        >uk 24.9 31.0 24.1 25.7 17.9""",
    "trk": """
        >az 10.4* 14.5* 10.1* 10.6* 10.9*
        >ba 6.9 11.7 7.0 6.5 5.8
        >kk 10.3 14.7 10.5 11.3 9.0
        >tk 7.2 11.2 8.0 7.5 6.5
        >tr 21.3 31.0 21.0 22.9 15.7
        >tt 7.6 13.2 5.9 7.0 5.8
        >uz - 23.1* - - -""",
}

# Models from a language family into the same five languages.
_INTO_FIVE_TABLES = {
    "afa": """
        ha> 7.7 25.8 18.9 17.2 12.9
        so> 11.0 19.5 15.7 15.4 10.8""",
    "bat": """
        lt> 23.9 33.2 30.6 28.3 21.0
        lv> 18.1* - 19.9* 20.2* 23.6*""",
    "bnt": """
        lg> 7.2 14.7 10.2 10.5 7.7
        ln> 9.3 18.9 15.6 14.3 10.5
        sn> 10.7 22.5 16.6 15.0 11.1
        ss> 9.7 22.5 15.3 14.8 10.2
        sw> 17.6 38.8 25.8 24.8 16.0
        tn> 10.4 21.9 15.4 15.2 11.1
        xh> 13.4 30.5 20.2 18.6 13.0
        zu> 13.4 31.6 20.6 20.2 13.0""",
    "cel": """
        br> - 36.3* 28.2* - -
        cy> 22.6 55.5 31.4 18.3 19.9
        ga> 19.2 38.8 26.7 14.9 18.7
        gd> 13.1 25.2 17.0 12.1 13.1""",
    "fiu": """
        et> 26.3 36.1 32.4 27.2 21.9
        fi> 24.4 33.7 30.9 28.1 21.3
        hu> 25.6 34.5 31.6 29.7 21.5""",
    "gmq": """
        da> 32.8 48.9 39.2 37.4 24.5
        fo> 15.8 21.9 14.9 18.9 14.4
        is> 23.6 33.3 28.5 27.1 19.8
        nn> 29.8 45.6 36.0 34.4 23.3
        no> 50.3* 59.2* 51.4* 46.8* 55.7*
        sv> 33.1 48.9 39.7 36.8 24.7""",
    "gmw": """
        af> 30.3 56.1 38.8 38.0 23.6
        en> 38.4 - 50.6 50.1 27.7
        lb> 31.9 40.7 35.4 22.2 15.6
        nl> 22.8 31.2 29.4 27.4 20.1
        yi> - 31.6* 28.4* - 13.5*""",
    "inc": """
        as> - 22.4 7.9 9.4 7.3
        bn> 17.7 31.6 23.2 22.5 15.8
        gu> 17.3 35.3 23.2 21.8 16.3
        hi> 20.9 38.7 27.1 26.7 17.9
        mr> 14.4 32.1 20.3 19.9 14.5
        ne> 17.6 33.6 23.3 22.7 16.0
        pa> 19.6 35.4 24.8 24.3 16.7
        sa> 5.0 11.6 8.5 8.4 7.2
        si> 14.9 27.4 19.8 19.6 14.2
        ur> 17.5 30.8 23.2 21.2 15.3""",
    "ira": """
        fa> 21.9 35.2 29.5 28.9 19.8
        ps> 10.2* 17.6* 12.7* 11.7* 14.3*
        tg> 13.1 25.7 19.9 20.5 15.4""",
    "itc": """
        ast> 25.8 37.6 32.0 31.5 21.0
        ca> 30.5 45.9 39.5 38.0 24.7
        es> 22.0 28.9 28.0 25.4 -
        gl> 28.3 40.7 37.0 32.8 24.4
        ht> 20.1 33.8 36.6 28.5 18.9
        it> 24.5 32.7 32.2 29.2 23.8
        la> 25.6* 23.7* 10.0* 15.7* 25.6*
        oc> 29.2 52.1 40.3 37.1 23.0
        pt> 31.1 48.9 40.6 - 25.5
        ro> 29.6 42.8 38.4 36.8 24.8""",
    "mul": """
        bg> 24.8 36.5 32.1 30.1 21.4
        ceb> 18.8 37.0 25.3 26.6 18.7
        cs> 25.3 35.0 31.0 28.8 20.7
        cy> 17.1 35.9 24.2 22.4 17.2
        el> 20.5 28.4 28.2 25.5 -""",
    "poz": """
        id> 20.6 40.4 28.0 30.0 19.7
        ilo> 13.4 32.6 19.1 21.4 14.0
        jv> 14.4 32.2 20.6 22.4 14.6
        mg> 12.3 23.0 19.6 18.3 12.5
        mi> 8.9 17.9 12.2 13.2 10.5
        ms> 20.2 40.2 26.6 28.3 18.4
        su> 14.2 30.2 20.7 21.6 14.9
        tl> 17.0 42.1 24.8 26.7 17.9""",
    "sem": """
        am> 16.7 28.1 22.6 22.1 15.5
        ar> 26.6 41.8 34.2 33.5 22.3
        he> 28.1 42.5 36.3 34.4 23.1
        mt> 30.3 55.2 40.6 36.3 24.7""",
    "tai": """
        lo> 13.6 24.6 17.3 5.8 12.8
        th> 16.9 25.2 22.9 7.3 16.2""",
    "trk": """
        az> 14.1* 25.4* 17.5* 17.0* 19.9*
        ba> 9.4 19.3 12.8 13.8 10.7
        kk> 16.6 28.8 21.7 21.8 16.5
        tk> 11.4 18.1 14.7 15.8 12.1
        tr> 23.8 37.5 29.6 29.5 20.5
        tt> 10.6 22.8 14.4 15.8 12.1
        uz> - 39.9* - - -""",
    "zhx": """
        yue> - 25.0* - - -
        zh> 3.7 22.9 6.5 6.1 5.0""",
}

_OTHER_TABLES = {
    "en-dra": "en> kn 3.9 ml 3.0 ta 4.7 te 5.5",
    "en-zh": "en> yue 12.9 zh 16.6*",
    "eu-en": "eu> en 45.6*",
    "tc-big-ces_slk-en": ">en cs 41.2 sk 40.1",
    "tc-big-el-en": "el> en 33.9",
    "tc-big-en-bg": "en> bg 44.9",
    "tc-big-en-ces_slk": "en> cs 34.1 sk 35.9",
    "tc-big-en-el": "en> el 27.4",
    "tc-big-en-es": "en> es 28.5",
    "tc-big-en-et": "en> et 28.3",
    "tc-big-en-fi": "en> fi 27.6",
    "tc-big-en-fr": "en> fr 52.2",
    "tc-big-en-hu": "en> hu 29.6",
    "tc-big-en-lv": "en> lv 30.1",
    "tc-big-en-zle": "en> be 11.2 ru 32.7 uk 32.1",
    "tc-big-lv-en": "lv> en 37.2",
    "tc-big-zle-de": ">de be 12.9 ru 26.2 uk 28.1",
    "tc-big-zle-itc": """
        be> ast 8.7 ca 16.9 es 15.3 fr 19.4 gl 15.3 it 14.6 oc 8.1 pt 17.3 ro 14.9
        ru> ast 13.6 ca 28.4 es 21.8 fr 32.9 gl 23.5 it 22.7 oc 12.9 pt 31.4 ro 24.8
        uk> ast 14.1 ca 29.5 es 22.5 fr 34.6 gl 24.3 it 23.1 oc 13.7 pt 32.5 ro 26.0""",
    "tc-big-zle-zle": """
        be> ru 14.5 uk 12.8
        ru> be 8.4 uk 25.5
        uk> be 10.6 ru 28.3""",
    "tc-bible-big-afa-en": ">en am 30.2 ar 41.7 ha 30.5 he 43.2 mt 55.6",
    "tc-bible-big-dra-en": ">en kn 32.5 ml 34.8 ta 32.4 te 38.4",
    "tc-bible-big-gmw-en": ">en af 57.3 de 43.7 fy 37.2* lb 42.1 nl 31.4 yi 33.8*",
    "tc-bible-big-inc-en": ">en as 24.2 bn 33.2 gu 37.6 hi 40.6 mr 33.6 sa 12.1 ur 32.8",
    "tc-bible-big-mkh-deu_eng_nld": "km> de 13.2 en 24.5\nvi> de 23.1 en 36.4",
    "tc-bible-big-pqw-en": ">en ceb 43.3 id 42.9 ilo 34.8 jv 35.6 ms 43.3",
    "tc-bible-big-roa-en": ">en ast 38.9 ca 46.7 es 29.3 fr 45.6 gl 41.8 it 33.3 pt 49.8 ro 43.6",
    "tc-bible-big-sla-deu_eng_nld": """
        >de be 14.1 bg 28.2 cs 29.2 hr 27.7 mk 22.6 pl 22.4 ru 26.1 sk 17.3 sl 26.2 sr 29.6 uk 27.2
        >nl be 12.8 bg 20.3 cs 20.9 hr 21.6 mk 21.1 pl 18.3 ru 19.2 sk 17.3 sl 20.5 sr 20.6 uk 20.3""",
    "tc-bible-big-sla-en": """
        >en be 18.1 bg 41.4 bs 64.1* cs 40.0 hr 38.2 mk 42.7 pl 29.4 ru 34.9 sl 34.9 sr 43.4 uk 38.5""",
}
_FIVE_LANGUAGES = ("de", "en", "fr", "pt", "es")


@cache
def get_scores() -> dict[str, dict[Pair, float]]:
    """Return the BLEU score of each listed (source, target) pair, by the model's hub name."""
    scores = {M2M100_MODEL: dict(_parse_table(_M2M100_TABLE))}
    for pattern, tables in ((_FROM_FIVE, _FROM_FIVE_TABLES), (_INTO_FIVE, _INTO_FIVE_TABLES)):
        for family, table in tables.items():
            scores[_OPUS_MT_PREFIX + pattern.format(family)] = dict(_parse_table(table, _FIVE_LANGUAGES))
    return scores | {_OPUS_MT_PREFIX + name: dict(_parse_table(t)) for name, t in _OTHER_TABLES.items()}


def _parse_table(table: str, columns: tuple[str, ...] = ()) -> Iterator[tuple[Pair, float]]:
    """Yield each (pair, score) of `table`. `columns` has the languages if its rows list only scores."""
    for heading, *cells in map(str.split, table.strip().splitlines()):
        source, target = heading.split(">")
        languages, scores = (columns, cells) if columns else (cells[::2], cells[1::2])
        for language, score in zip(languages, scores, strict=True):
            if score != "-":
                yield (source or language, target or language), float(score.removesuffix("*"))
