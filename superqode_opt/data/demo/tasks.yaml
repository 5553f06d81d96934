# The house format is "[VT-170] summary", which the skill leaves unsaid. Model-written tasks.
checks:
  - regex: '\A\[VT-\d+\] '
    hint: Start with the ticket number in square brackets, as [VT-number], then a space.
  - regex: '\A[^\n]+\Z'
    hint: Reply with that one line and nothing else.
  - not_contains: ticket
    ignore_case: true
    hint: After the brackets, repeat the summary as it was given, without the word "ticket".

tasks:
  - id: vt-342
    split: held-in
    prompt: "Ticket 342: retry failed uploads twice"
    expect_contains: "[VT-342] retry failed uploads twice"
    reference: "[VT-342] retry failed uploads twice"
  - id: vt-411
    split: held-in
    prompt: "Ticket 411: show the due date on invoices"
    expect_contains: "[VT-411] show the due date on invoices"
    reference: "[VT-411] show the due date on invoices"
  - id: vt-206
    split: held-in
    prompt: "Ticket 206: remove the old billing page"
    expect_contains: "[VT-206] remove the old billing page"
    reference: "[VT-206] remove the old billing page"
  - id: vt-839
    split: held-in
    prompt: "Ticket 839: fix the typo in the welcome email"
    expect_contains: "[VT-839] fix the typo in the welcome email"
    reference: "[VT-839] fix the typo in the welcome email"
  - id: vt-506
    split: held-in
    prompt: "Ticket 506: cache the exchange rates for an hour"
    expect_contains: "[VT-506] cache the exchange rates for an hour"
    reference: "[VT-506] cache the exchange rates for an hour"
  - id: vt-591
    split: held-in
    prompt: "Ticket 591: add a dark theme to the editor"
    expect_contains: "[VT-591] add a dark theme to the editor"
    reference: "[VT-591] add a dark theme to the editor"
  - id: vt-259
    split: held-in
    prompt: "Ticket 259: log slow database queries"
    expect_contains: "[VT-259] log slow database queries"
    reference: "[VT-259] log slow database queries"
  - id: vt-193
    split: held-in
    prompt: "Ticket 193: stop the crash on empty carts"
    expect_contains: "[VT-193] stop the crash on empty carts"
    reference: "[VT-193] stop the crash on empty carts"
  - id: vt-169
    split: held-in
    prompt: "Ticket 169: sort search results by date"
    expect_contains: "[VT-169] sort search results by date"
    reference: "[VT-169] sort search results by date"
  - id: vt-121
    split: held-in
    prompt: "Ticket 121: rename the export button"
    expect_contains: "[VT-121] rename the export button"
    reference: "[VT-121] rename the export button"
  - id: vt-512
    split: held-in
    prompt: "Ticket 512: validate postcodes at checkout"
    expect_contains: "[VT-512] validate postcodes at checkout"
    reference: "[VT-512] validate postcodes at checkout"
  - id: vt-663
    split: held-in
    prompt: "Ticket 663: update the privacy notice"
    expect_contains: "[VT-663] update the privacy notice"
    reference: "[VT-663] update the privacy notice"
  - id: vt-397
    split: held-in
    prompt: "Ticket 397: compress thumbnails on upload"
    expect_contains: "[VT-397] compress thumbnails on upload"
    reference: "[VT-397] compress thumbnails on upload"
  - id: vt-920
    split: held-in
    prompt: "Ticket 920: allow two owners per project"
    expect_contains: "[VT-920] allow two owners per project"
    reference: "[VT-920] allow two owners per project"
  - id: vt-884
    split: held-in
    prompt: "Ticket 884: hide archived boards by default"
    expect_contains: "[VT-884] hide archived boards by default"
    reference: "[VT-884] hide archived boards by default"
  - id: vt-161
    split: held-in
    prompt: "Ticket 161: speed up the nightly backup"
    expect_contains: "[VT-161] speed up the nightly backup"
    reference: "[VT-161] speed up the nightly backup"
  - id: vt-328
    split: held-in
    prompt: "Ticket 328: send a reminder before renewal"
    expect_contains: "[VT-328] send a reminder before renewal"
    reference: "[VT-328] send a reminder before renewal"
  - id: vt-633
    split: held-in
    prompt: "Ticket 633: limit login attempts per minute"
    expect_contains: "[VT-633] limit login attempts per minute"
    reference: "[VT-633] limit login attempts per minute"
  - id: vt-650
    split: held-in
    prompt: "Ticket 650: translate the settings page"
    expect_contains: "[VT-650] translate the settings page"
    reference: "[VT-650] translate the settings page"
  - id: vt-469
    split: held-in
    prompt: "Ticket 469: keep drafts after a reload"
    expect_contains: "[VT-469] keep drafts after a reload"
    reference: "[VT-469] keep drafts after a reload"
  - id: vt-384
    split: held-in
    prompt: "Ticket 384: round prices to two decimals"
    expect_contains: "[VT-384] round prices to two decimals"
    reference: "[VT-384] round prices to two decimals"
  - id: vt-899
    split: held-in
    prompt: "Ticket 899: drop support for old browsers"
    expect_contains: "[VT-899] drop support for old browsers"
    reference: "[VT-899] drop support for old browsers"
  - id: vt-277
    split: held-in
    prompt: "Ticket 277: add a health check endpoint"
    expect_contains: "[VT-277] add a health check endpoint"
    reference: "[VT-277] add a health check endpoint"
  - id: vt-947
    split: held-in
    prompt: "Ticket 947: warn before deleting a folder"
    expect_contains: "[VT-947] warn before deleting a folder"
    reference: "[VT-947] warn before deleting a folder"
  - id: vt-209
    split: held-in
    prompt: "Ticket 209: paginate the audit log"
    expect_contains: "[VT-209] paginate the audit log"
    reference: "[VT-209] paginate the audit log"
  - id: vt-369
    split: held-in
    prompt: "Ticket 369: fix the calendar in leap years"
    expect_contains: "[VT-369] fix the calendar in leap years"
    reference: "[VT-369] fix the calendar in leap years"
  - id: vt-320
    split: held-in
    prompt: "Ticket 320: trim spaces from user names"
    expect_contains: "[VT-320] trim spaces from user names"
    reference: "[VT-320] trim spaces from user names"
  - id: vt-127
    split: held-in
    prompt: "Ticket 127: move secrets out of the config file"
    expect_contains: "[VT-127] move secrets out of the config file"
    reference: "[VT-127] move secrets out of the config file"
  - id: vt-949
    split: held-in
    prompt: "Ticket 949: resize the logo on small screens"
    expect_contains: "[VT-949] resize the logo on small screens"
    reference: "[VT-949] resize the logo on small screens"
  - id: vt-757
    split: held-in
    prompt: "Ticket 757: document the webhook format"
    expect_contains: "[VT-757] document the webhook format"
    reference: "[VT-757] document the webhook format"
  - id: vt-927
    split: held-out
    prompt: "Ticket 927: escape quotes in CSV exports"
    expect_contains: "[VT-927] escape quotes in CSV exports"
    reference: "[VT-927] escape quotes in CSV exports"
  - id: vt-367
    split: held-out
    prompt: "Ticket 367: close idle connections sooner"
    expect_contains: "[VT-367] close idle connections sooner"
    reference: "[VT-367] close idle connections sooner"
  - id: vt-379
    split: held-out
    prompt: "Ticket 379: add a filter for unpaid orders"
    expect_contains: "[VT-379] add a filter for unpaid orders"
    reference: "[VT-379] add a filter for unpaid orders"
  - id: vt-299
    split: held-out
    prompt: "Ticket 299: show progress during imports"
    expect_contains: "[VT-299] show progress during imports"
    reference: "[VT-299] show progress during imports"
  - id: vt-269
    split: held-out
    prompt: "Ticket 269: reject expired discount codes"
    expect_contains: "[VT-269] reject expired discount codes"
    reference: "[VT-269] reject expired discount codes"
  - id: vt-418
    split: held-out
    prompt: "Ticket 418: use the local time zone in reports"
    expect_contains: "[VT-418] use the local time zone in reports"
    reference: "[VT-418] use the local time zone in reports"
  - id: vt-743
    split: held-out
    prompt: "Ticket 743: merge duplicate contacts"
    expect_contains: "[VT-743] merge duplicate contacts"
    reference: "[VT-743] merge duplicate contacts"
  - id: vt-989
    split: held-out
    prompt: "Ticket 989: print labels in landscape"
    expect_contains: "[VT-989] print labels in landscape"
    reference: "[VT-989] print labels in landscape"
  - id: vt-850
    split: held-out
    prompt: "Ticket 850: restore the keyboard shortcuts"
    expect_contains: "[VT-850] restore the keyboard shortcuts"
    reference: "[VT-850] restore the keyboard shortcuts"
  - id: vt-976
    split: held-out
    prompt: "Ticket 976: count weekends in delivery times"
    expect_contains: "[VT-976] count weekends in delivery times"
    reference: "[VT-976] count weekends in delivery times"
  - id: vt-969
    split: held-out
    prompt: "Ticket 969: upgrade the PDF library"
    expect_contains: "[VT-969] upgrade the PDF library"
    reference: "[VT-969] upgrade the PDF library"
  - id: vt-482
    split: held-out
    prompt: "Ticket 482: mute alerts during maintenance"
    expect_contains: "[VT-482] mute alerts during maintenance"
    reference: "[VT-482] mute alerts during maintenance"
  - id: vt-189
    split: held-out
    prompt: "Ticket 189: add captions to the help videos"
    expect_contains: "[VT-189] add captions to the help videos"
    reference: "[VT-189] add captions to the help videos"
  - id: vt-966
    split: held-out
    prompt: "Ticket 966: fix the broken link in the footer"
    expect_contains: "[VT-966] fix the broken link in the footer"
    reference: "[VT-966] fix the broken link in the footer"
  - id: vt-721
    split: held-out
    prompt: "Ticket 721: remember the last opened tab"
    expect_contains: "[VT-721] remember the last opened tab"
    reference: "[VT-721] remember the last opened tab"
  - id: vt-446
    split: held-out
    prompt: "Ticket 446: split the large test suite"
    expect_contains: "[VT-446] split the large test suite"
    reference: "[VT-446] split the large test suite"
  - id: vt-788
    split: held-out
    prompt: "Ticket 788: index orders by customer"
    expect_contains: "[VT-788] index orders by customer"
    reference: "[VT-788] index orders by customer"
  - id: vt-498
    split: held-out
    prompt: "Ticket 498: clear the cache after a deploy"
    expect_contains: "[VT-498] clear the cache after a deploy"
    reference: "[VT-498] clear the cache after a deploy"
  - id: vt-619
    split: held-out
    prompt: "Ticket 619: let guests download receipts"
    expect_contains: "[VT-619] let guests download receipts"
    reference: "[VT-619] let guests download receipts"
  - id: vt-355
    split: held-out
    prompt: "Ticket 355: check file sizes before upload"
    expect_contains: "[VT-355] check file sizes before upload"
    reference: "[VT-355] check file sizes before upload"
