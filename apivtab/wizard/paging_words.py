"""What APIs call the parts of their paging. Each pattern matches a folded name: `pagesize` for `page[size]`.

A VAGUE name often means something else, so it needs a second sign, or a request that bears it out.
"""

# Parameters
SIZE = (
    r"(?:pag(?:e|ing|inate|ination))?(?:limit|size)|pagelen(?:gth)?|\w*perpage"
    r"|max(?:results?|items|records|keys|pagesize)"
)
VAGUE_SIZE = r"count|rows|top|take|first|max|num|results|length"
PAGE = r"(?:paginate|pagination|current)?page(?:number|num|no|nr|index)?|pg"
OFFSET = r"(?:page|pagination|result)?(?:offset|skip)|start(?:index|at|position|row|record)|firstresult"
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
VAGUE_TOTAL = (
    r"count|total(?:result|number|matches)|nbhits|numresults|(?:records?|results?|items?|rows?)(?:count|total)"
    r"|filteredtablerowscount|numbermatched"
)
LAST_PAGE = r"x?(?:total|num|nb|numberof)pages|lastpage|pages"
VAGUE_LAST_PAGE = r"(?:total)?pagecount"
MORE = r"(?:has|is)?more(?:results|items|pages|records|data)?(?:available)?|hasnext(?:page)?|(?:is)?truncated"
VAGUE_MORE = r"has(?:more|next)\w*|more\w*|\w*truncated|nextpageexists|exceededtransferlimit"
NO_MORE = r"(?:is)?last(?:page)?|endofstream"
VAGUE_NO_MORE = r"done"
ANY_FIELD = "|".join(
    (
        *(SIZE, PAGE, OFFSET, CURSOR, NEXT, *NEXT_CURSOR, TOTAL, LAST_PAGE, MORE),
        r"prev(?:ious)?(?:page)?(?:url|uri|link|cursor|token)?|hasprev\w*|islast|count|cursors|pageinfo|pageable|firstid",
    )
)
