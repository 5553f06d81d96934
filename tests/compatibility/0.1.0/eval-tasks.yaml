tasks:
  - id: TCK-738563
    prompt: "Ticket TCK-738563: draft a reply that involves lists, phones, signatures."
    split: held-in
    expect_contains: ["OK-BCE158B0FE"]
  - id: TCK-205229
    prompt: "Ticket TCK-205229: draft a reply that involves dates, lists, signatures."
    split: held-in
    expect_contains: ["OK-28EEC2B145"]
  - id: TCK-143138
    prompt: "Ticket TCK-143138: draft a reply that involves lists, signatures."
    split: held-in
    expect_contains: ["OK-618FC7177A"]
  - id: TCK-154358
    prompt: "Ticket TCK-154358: draft a reply that involves addresses, signatures."
    split: held-in
    expect_contains: ["OK-512D5B0420"]
  - id: TCK-581719
    prompt: "Ticket TCK-581719: draft a reply that involves addresses, phones, refunds."
    split: held-in
    expect_contains: ["OK-EFFED4B582"]
  - id: TCK-786964
    prompt: "Ticket TCK-786964: draft a reply that involves dates, lists, phones."
    split: held-in
    expect_contains: ["OK-8D3BB9A1FC"]
  - id: TCK-540878
    prompt: "Ticket TCK-540878: draft a reply that involves names, signatures, units."
    split: held-in
    expect_contains: ["OK-305780AA02"]
  - id: TCK-118903
    prompt: "Ticket TCK-118903: draft a reply that involves phones, signatures."
    split: held-in
    expect_contains: ["OK-2A32EDCBBD"]
  - id: TCK-709278
    prompt: "Ticket TCK-709278: draft a reply that involves attachments, refunds."
    split: held-in
    expect_contains: ["OK-B54EB15CEC"]
  - id: TCK-464839
    prompt: "Ticket TCK-464839: draft a reply that involves signatures, units."
    split: held-in
    expect_contains: ["OK-2A863C605F"]
  - id: TCK-416779
    prompt: "Ticket TCK-416779: draft a reply that involves names, units."
    split: held-in
    expect_contains: ["OK-6E69FFCD88"]
  - id: TCK-643691
    prompt: "Ticket TCK-643691: draft a reply that involves attachments, signatures."
    split: held-in
    expect_contains: ["OK-71B08A8264"]
  - id: TCK-699462
    prompt: "Ticket TCK-699462: draft a reply that involves dates, signatures."
    split: held-out
    expect_contains: ["OK-AB2924F767"]
  - id: TCK-351404
    prompt: "Ticket TCK-351404: draft a reply that involves dates, refunds, signatures."
    split: held-out
    expect_contains: ["OK-16A0B18C2D"]
  - id: TCK-429819
    prompt: "Ticket TCK-429819: draft a reply that involves phones."
    split: held-out
    expect_contains: ["OK-CEF914DC54"]
  - id: TCK-552833
    prompt: "Ticket TCK-552833: draft a reply that involves lists."
    split: held-out
    expect_contains: ["OK-FAD256FC1A"]
  - id: TCK-169326
    prompt: "Ticket TCK-169326: draft a reply that involves addresses, signatures."
    split: held-out
    expect_contains: ["OK-6635065AF1"]
  - id: TCK-516695
    prompt: "Ticket TCK-516695: draft a reply that involves lists, phones, signatures."
    split: held-out
    expect_contains: ["OK-0F95405118"]
  - id: TCK-707863
    prompt: "Ticket TCK-707863: draft a reply that involves lists."
    split: held-out
    expect_contains: ["OK-B5208A4D60"]
  - id: TCK-452147
    prompt: "Ticket TCK-452147: draft a reply that involves phones, signatures."
    split: held-out
    expect_contains: ["OK-10E728B911"]
  - id: TCK-853472
    prompt: "Ticket TCK-853472: draft a reply that involves signatures."
    split: held-out
    expect_contains: ["OK-B34E23BFD7"]
  - id: TCK-655787
    prompt: "Ticket TCK-655787: draft a reply that involves phones, signatures."
    split: held-out
    expect_contains: ["OK-EA1121A4D2"]
