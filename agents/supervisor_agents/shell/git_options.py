"""The Git commands that only read, each with the options under which that holds. `options.py` has the notation."""

from supervisor_agents.shell.options import Options

# These decide which commits and files a log, show or diff covers.
_COMMITS = """
    -# -n# -iEFmg -S= -G= --max-count# --skip# --since= --after= --until= --before= --author= --committer= --grep=
    --all --branches? --tags? --remotes? --merges --no-merges --first-parent --follow --full-history --all-match
    --invert-grep --regexp-ignore-case --extended-regexp --fixed-strings --pickaxe-regex --topo-order --date-order
    --ancestry-path --no-walk --walk-reflogs --diff-filter= --simplify-by-decoration
"""
_SIDES = "--cached --staged --merge-base"
# These ask for the lines that changed.
_PATCH = """
    -pucW -U? --patch --unified? --cc --function-context --word-diff? --color-words? --patch-with-stat
    --patience --histogram --minimal
"""
# These ask for something else in their place.
_SUMMARY = """
    -s --no-patch --stat? --shortstat --numstat --dirstat? --summary --compact-summary --name-only --name-status --raw
    --quiet
"""
_APPEARANCE = """
    -wbzR -M? --ignore-all-space --ignore-space-change --ignore-space-at-eol --ignore-blank-lines --find-renames?
    --no-renames --color? --no-color --no-prefix --relative --exit-code --no-ext-diff --no-textconv --abbrev?
    --oneline --graph --decorate? --no-decorate --pretty? --format? --date= --abbrev-commit --reverse --parents
    --left-right --no-notes
"""
_REFS = "--format= --sort= --contains? --no-contains? --merged? --no-merged? --points-at= --color? --no-color"
_GREP_CHOOSES = """
    -EFGPiwvaI --extended-regexp --fixed-strings --perl-regexp --ignore-case --word-regexp --invert-match --cached
    --untracked --all-match --max-depth#
"""
_GREP_SHAPES = """
    -e= -nhHoclLqpW -# -A# -B# -C# --line-number --only-matching --count --files-with-matches --name-only --quiet
    --files-without-match --show-function --function-context --heading --break --full-name --color? --no-color --column
"""

PATCH, SUMMARY = Options(_PATCH, "--check"), Options(_SUMMARY)
# A trial keeps all that Git accepts beside --name-status, so that it covers the same commits and files.
IN_TRIAL = Options(_COMMITS, _SIDES, _PATCH, _APPEARANCE)
HISTORY = Options(_COMMITS, _SIDES, _PATCH, _APPEARANCE, _SUMMARY, "--check -L=")
GREP, GREP_CHOOSES = Options(_GREP_CHOOSES, _GREP_SHAPES), Options(_GREP_CHOOSES)

# These show the content of the files that they name, and of no others.
OF_NAMED_FILES = {
    "blame": Options("-wselfntp -M? -L= --porcelain --line-porcelain --show-email --date= --abbrev? --no-textconv"),
    "cat-file": Options("-ptse"),
}

# These show names, commits and references, but no content.
OF_NAMES = {
    "status": Options("-sbz -u? --short --branch --long --porcelain? --untracked-files? --ignored? --show-stash"),
    "ls-files": Options(
        "-cdmoisuktvz -x= --cached --deleted --modified --others --ignored --stage --unmerged --directory --eol",
        "--exclude= --exclude-standard --error-unmatch --full-name --no-empty-directory",
    ),
    "ls-tree": Options("-rdtlz --name-only --long --full-name --full-tree --abbrev?"),
    "check-ignore": Options("-vqn --verbose --quiet --non-matching --no-index"),
    "rev-parse": Options(
        "-q --verify --quiet --short? --abbrev-ref? --symbolic-full-name --show-toplevel --show-prefix --show-cdup",
        "--git-dir --git-common-dir --is-inside-work-tree --is-bare-repository --is-shallow-repository",
    ),
    "rev-list": Options(_COMMITS, "--count --left-right --oneline --reverse --parents --max-parents?"),
    "shortlog": Options("-sne --summary --numbered --email --all --no-merges --since= --until= --author="),
    "merge-base": Options("-a --all --is-ancestor --fork-point"),
    "describe": Options("--tags --all --always --long --dirty? --exact-match --contains --abbrev? --match="),
    "show-ref": Options("-qd --head --heads --tags --verify --quiet --hash? --abbrev?"),
    "for-each-ref": Options(_REFS, "--count#"),
}

# Given a name, these create it, unless one of LISTING says that it is a pattern or a commit.
OF_REFS = {
    "branch": Options(_REFS, "-arv --list --all --remotes --verbose --show-current"),
    "tag": Options(_REFS, "-l -n? --list"),
}
LISTING = ("--list", "-l", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")

# These read only in exactly this form.
WHOLE = {("--version",), ("version",), ("remote",), ("stash", "list"), ("worktree", "list"), ("reflog",)}
