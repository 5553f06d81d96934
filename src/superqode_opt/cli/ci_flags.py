"""The flags that leave a result where CI shows it."""

from superqode_opt.cli import flags

ci_files = flags.together(
    flags.option("--junit", type=flags.FILE, help="Write the result as JUnit XML."),
    flags.option("--summary", type=flags.FILE, help="Write the result as Markdown, such as to $GITHUB_STEP_SUMMARY."),
)
