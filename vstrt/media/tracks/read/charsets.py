"""Teletext's characters, but for Arabic and Hebrew. A region and a page's option choose the set."""
# ruff: noqa: RUF001

_ASCII = "".join(map(chr, range(0x20, 0x7F))) + "■"


def _latin(own: str) -> str:
    return _ASCII.translate(str.maketrans("#$@[\\]^_`{|}~", own))


def _cyrillic(capitals: str, at_ampersand: str) -> str:
    return _ASCII[:32].replace("&", at_ampersand) + capitals + capitals[:-1].lower() + "■"


_ENGLISH, _GERMAN, _SWEDISH = _latin("£$@←½→↑#—¼‖¾÷"), _latin("#$§ÄÖÜ^_°äöüß"), _latin("#¤ÉÄÖÅÜ_éäöåü")
_ITALIAN, _FRENCH, _SPANISH = _latin("£$é°ç→↑#ùàòèì"), _latin("éïàëêùî#èâôûç"), _latin("ç$¡áéíóú¿üñèà")
_CZECH, _POLISH, _TURKISH = _latin("#ůčťžýířéáěúš"), _latin("#ńąŻŚŁćóężśłź"), _latin("₺ğİŞÖÇÜĞışöçü")
_CROATIAN, _ROMANIAN = _latin("#ËČĆŽĐŠëčćžđš"), _latin("#¤ŢÂŞĂÎıţâşăî")
_ESTONIAN, _BALTIC = _latin("#õŠÄÖŽÜÕšäöžü"), _latin("#$ŠėęŽčūšąųžį")
_SERBIAN = _cyrillic("ЧАБЦДЕФГХИЈКЛМНОПЌРСТУВЃЉЊЗЋЖЂШЏ", "&")
_RUSSIAN = _cyrillic("ЮАБЦДЕФГХИЙКЛМНОПЯРСТУЖВЬЪЗШЭЩЧЫ", "ы")
_UKRAINIAN = _cyrillic("ЮАБЦДЕФГХИЙКЛМНОПЯРСТУЖВЬІЗШЄЩЧЇ", "ї")
_GREEK = _ASCII[:28] + "«=»?ΐΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡʹΣΤΥΦΧΨΩΪΫάέήίΰαβγδεζηθικλμνξοπρςστυφχψωϊϋόύώ■"

_WESTERN = dict(enumerate([_ENGLISH, _GERMAN, _SWEDISH, _ITALIAN, _FRENCH, _SPANISH, _CZECH]))
_SETS = {
    0: _WESTERN,
    1: _WESTERN | {0: _POLISH},
    2: _WESTERN | {6: _TURKISH},
    3: _WESTERN | {5: _CROATIAN, 7: _ROMANIAN},
    4: _WESTERN | {0: _SERBIAN, 2: _ESTONIAN, 3: _BALTIC, 4: _RUSSIAN, 5: _UKRAINIAN},
    6: _WESTERN | {6: _TURKISH, 7: _GREEK},
    8: {0: _ENGLISH, 4: _FRENCH},
    10: {0: _ENGLISH},
}
_SPOKEN = {
    1: "pol", 2: "tur", 3: "hrv scr srp scc slv bos ron rum", 4: "est lav lit rus bul ukr mkd mac", 6: "ell gre",
    8: "ara", 10: "heb",
}  # fmt: skip
_REGIONS = {language: region for region, languages in _SPOKEN.items() for language in languages.split()}
"""What televisions are set to where a language is spoken, for a broadcast that names no region."""
_SUPPLEMENT = " ¡¢£$¥#§¤‘“«←↑→↓°±²³×µ¶·÷’”»¼½¾¿ ˋˊˆ˜ˉ˘˙¨.˚ˏˍ˝˛ˇ—¹®©™♪€‰α   ⅛⅜⅝⅞ΩÆĐªĦ ĲĿŁØŒºÞŦŊŉĸæđðħıĳŀłøœßþŧŋ■"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u0323\u030a\u0327\u0332\u030b\u0328\u030c"


def character(code: int, region: int | None, option: int, language: str) -> str:
    """A code that sets a colour or the like shows as a space."""
    return " " if code < 0x20 else _SETS[region or _REGIONS.get(language, 0)][option][code - 0x20]


def supplement(code: int) -> str:
    return _SUPPLEMENT[code - 0x20]


def marked(code: int, accent: int) -> str:
    """A Latin letter with one of 15 accents, or with none."""
    return _ASCII[code - 0x20] + _ACCENTS[accent - 1] if accent else _ASCII[code - 0x20].replace("*", "@")
