"""Scripts that would never end or would fill memory, and random damage to sound ones."""

import contextlib
import json
import random
import subprocess
import sys

import pytest

import apivtab
from apivtab.script.formatters import FORMATTERS
from support.profiles import rsd
from support.scripts import call, rows, say, saying, sets


def forever(body):
    return f'<api:enum range="1..999999999999">{body}</api:enum>'


def doubled(times, seed="x"):
    return sets(a=seed) + f'<api:enum range="1..{times}">{sets(a="[a][a]")}</api:enum>'


BIG = doubled(13, "x" * 1000)
RUNAWAYS = {
    "loop": (forever(""), "steps"),
    "caught": (f'{BIG}<api:try>{forever(sets(b="[a]"))}<api:catch code="*"/></api:try>', "steps"),
    "doubling": (doubled(99, "x" * 999), "million characters"),
    "parts": (doubled(99, "[_input.x | def(1) | add]"), "parts"),
    "one_template": (BIG + sets(b="[a]" * 5000), "million characters"),
    "body": (BIG + f'<api:set attr="b">{forever("[a]")}</api:set>', "million characters"),
    "replace": (BIG + sets(b="[a | replace(x, [a])]"), "million characters"),
    "variables": (BIG + forever('<api:set attr="b#" value="[a | toupper]"/>'), "limit"),
    "rows": (BIG + forever(say("[a | toupper]")), "steps"),
    "pattern": (sets(a="a" * 60 + "!", b="[a | regexmatch('^(a|aa)+$')]"), "second"),
    "repeats": (sets(a="a", b="[a | regexmatch('((a{999}){999}){999}')]"), "repeat"),
    "pages": (sets(rows_next="[rows@next | add]") + say("x"), "without a request"),
    "sleep": (sets(timeout="1e9") + call("", op="utiladoSleep"), "3600 seconds"),
    "includes": ('<api:include file="includes.rsd"/>', "itself"),
    "calls": (call(op="calls.rsd"), "itself"),
    "nesting": ("<api:try>" * 5000, "nested"),
    "brackets": (sets(a="[a|def(" * 5000), "nested"),
    "gap": ("<api:set" + " " * 200_000 + "x", "expected"),
    "argument": (sets(a="[a | def(x" + " " * 200_000 + "y"), "missing"),
    "unquoted": ("<api:set value=" + "[" * 200_000 + "/>", "needs"),
    "large": (" " * 3_000_000, ""),
    "sum": ('<api:include file="large.rsd"/>' * 2, "4 MB"),
    "size": (" " * 5_000_000, "4 MB"),
}
UNDER_A_CAP = """
import json, resource, sys, apivtab
resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
con, messages = apivtab.connect(sys.argv[1]), {}
for table in sys.argv[2:]:
    try:
        con.execute(f'SELECT max(length(v)) FROM "{table}"').fetchall()
    except apivtab.Error as error:
        messages[table] = str(error)
print(json.dumps(messages))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_a_runaway_is_refused_under_a_memory_cap(profile):
    folder = profile(**{name: saying(script + say("end")) for name, (script, _) in RUNAWAYS.items()})
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, folder, *RUNAWAYS], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    messages = json.loads(done.stdout)
    assert {
        name: messages.get(name) for name, (_, word) in RUNAWAYS.items() if word not in messages.get(name, "")
    } == {}


def test_a_long_reply_is_no_runaway(api, connect):
    api.route("/t", [{"id": n} for n in range(30)])
    assert len(rows(connect(t=rsd("id", URI="API/t", get=call('<api:enum range="1..9000"/><api:push/>'))))) == 30


# Every address is a file in the profile, so that damage cannot aim a request anywhere.
SOUND = rsd(
    "id:integer",
    '<attr name="v" other:filter="since:>=;{v}"/>',
    '<input name="x" default="a,b"/>',
    before=sets(URI="data.json", JSONPath="$.items", ElementMapPath_1="/next", ElementMapName_1="n", data='{"a": {x}}')
    + '<api:include file="lib.rsb"/><api:setm item="m">\na = [x | split(",", 1)]\n</api:setm>',
    get=call(
        f"""<api:first>{sets(rows_next="[n]")}</api:first><api:enum list="[x]" sep=",">
        <api:if exp="[id] > 1 && '[_value]' != b" action="continue">{say("[m.[_value] | def('-')]")}
        <api:else><api:try><api:throw code="c"/><api:catch code="*">{call(op="lib.rsb?k=[id]")}</api:catch></api:try>
        </api:else></api:if></api:enum><api:select value="[id]"><api:case value="1*" match="glob">
        <api:map from="o" to="p" map="*=*"/><api:set attr="v"><![CDATA[<a>]]>[p.id]</api:set></api:case></api:select>
        <api:push/>""",
        'out="o"',
    ),
)
FILES = {"data.json": '{"items": [{"id": 1}, {"id": 2}], "next": "b"}', "lib.rsb": sets(w="[k | def(0)]")}
BITS = [
    *"<>[]{}()|,'\"\\&=#.*@ \n;-9é\0",
    *("_input.", "_out1", "_out99999", "rows@next", "<api:break/>", "<api:push/>", "&#0;", "&#x110000;", "<!--", "²"),
    *(
        ' item="_input"',
        ' copyfrom="o"',
        ' in="o"',
        ' attr=""',
        ' op=""',
        "<api:unset item='o'/>",
        '<api:set item="z"/>',
    ),
]
ARGUMENTS = [
    "",
    "0",
    "-1",
    "2",
    "1e999",
    "1.5",
    "[x]",
    "[none]",
    "'('",
    "'$9'",
    "month",
    "yyyy",
    "'%'",
    "2020-01-31",
    "é",
]


def survives(folder, text):
    (folder / "t.rsd").write_text(text, encoding="utf-8")
    with apivtab.connect(folder) as con, contextlib.suppress(apivtab.Error):
        try:
            return bool(con.execute("SELECT * FROM t").fetchall())
        except apivtab.Error as error:
            assert type(error) not in (apivtab.InternalError, apivtab.DatabaseError), text
            raise
    return False


def test_a_damaged_file_gives_rows_or_an_error_of_ours(profile, seed=0, count=500):
    folder, chance, worked = profile(**FILES), random.Random(seed), 0
    assert survives(folder, SOUND)
    for _ in range(count):
        text = SOUND
        for _ in range(chance.randint(1, 3)):
            at, other = chance.randrange(len(text)), chance.randrange(len(text))
            new = chance.choice(["", chance.choice(BITS), text[other : other + chance.randint(1, 40)]])
            text = text[:at] + new + text[at + chance.choice([0, 0, 1, 5]) :]
        worked += survives(folder, text)
    assert 0 < worked < count


def test_a_random_expression_gives_a_value_or_an_error_of_ours(profile, seed=0, count=500):
    folder, chance, worked = profile(), random.Random(seed), 0
    for _ in range(count):
        steps = ""
        for name in chance.choices(sorted(FORMATTERS), k=chance.randint(1, 3)):
            arguments = chance.choices(
                ARGUMENTS, k=chance.randint(FORMATTERS[name].least, min(FORMATTERS[name].most, 4))
            )
            steps += f" | {name}({', '.join(arguments)})"
        script = sets(x=chance.choice(ARGUMENTS[:6] + ARGUMENTS[8:])) + say(
            f"[{chance.choice(['x', 'x', 'none'])}{steps}]"
        )
        worked += survives(folder, saying(script))
    assert 0 < worked < count
