"""What the terminal shows. The functions give lines of text, and the command line prints them.

`verdict` words a diff's result and `check` a check's, each to fit one screen. `run` and `op` format the JSON
of `show` and `ls`. `status` alone writes to the terminal itself: the progress line of a recording.

A verdict's lines also go into `str(Diff)`, JUnit files and the HTML page. html/top.py parses them, so keep
their form: a headline that starts with the verdict, then rows of a label, two spaces and the text.
"""
