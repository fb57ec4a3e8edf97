"""What APIs call the parts of their paging. Each pattern matches a folded name: `pagesize` for `page[size]`."""

# Parameters
SIZE = (
    r"(?:pag(?:e|ing|inate|ination))?(?:limit|size)|pagelen(?:gth)?|\w*perpage|max(?:results?|items|records|pagesize)"
)
VAGUE_SIZE = r"count|rows|top|take|first|max|num|results|length"
PAGE = r"(?:paginate|pagination|current)?page(?:number|num|no|nr|index)?"
OFFSET = r"(?:page|pagination)?(?:offset|skip)|start(?:index|at|position|row|record)|firstresult"
VAGUE_OFFSET = r"start|from|index"
CURSOR = (
    r"(?:page|next|nextpage|continuation|pagination|paging|start|after|skip)(?:cursor|token|marker|key)|cursor|marker"
    r"|(?:page|starting)?after|continue|continuation|next(?:page)?|bookmark|scrollid|afterid"
)
BACKWARDS = r"(?:page|ending)?before|(?:prev|previous|before)(?:cursor|token)"
UNCLEAR = r"(?:since|max|min|from|last|start)id|\w*(?:cursor|pagetoken|paging|pagination)\w*"

# Fields and headers of a reply
NEXT = r"(?:x|odata|hydra)?next(?:page|records|results)?(?:url|uri|link|href)?"
# The surer first.
NEXT_CURSOR = (
    r"x?next(?:page|continuation|paging)?(?:cursor|token|marker|key|offset|pagetoken)|(?:end|after)cursor|lastid",
    r"x?next(?:page)?|after|(?:x|xms)?(?:continuation|pagination|paging|skip)(?:token|key)?|continue",
)
TOTAL = r"x?(?:hydra)?total(?:count|items|results|records|elements|entries|size|rows|hits)?|odatacount|numfound"
LAST_PAGE = r"x?(?:total|num|numberof)pages|lastpage|pages"
MORE = r"(?:has|is)?more(?:results|items|pages|records|data)?(?:available)?|hasnext(?:page)?|(?:is)?truncated"
NO_MORE = r"islast(?:page)?|last|lastpage"
ANY_FIELD = "|".join(
    (
        *(SIZE, PAGE, OFFSET, CURSOR, NEXT, *NEXT_CURSOR, TOTAL, LAST_PAGE, MORE),
        r"prev(?:ious)?(?:page)?(?:url|uri|link|cursor|token)?|hasprev\w*|islast|count|cursors|pageinfo|pageable|firstid",
    )
)
