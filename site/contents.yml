# The site's sections and their reading order. An entry is a notebook's path under nbs/ without its ending, or a
# pattern. A notebook goes where it is named, or failing that under the longest pattern that it fits, so a new one
# appears with no edit here. Each section opens on a list of its pages, beneath its `index` notebook if it has one.
- title: Course
  folder: course
  about: Lessons of about an hour, from a first positive result to a report for a committee.
  groups:
    Lessons: ["course/[0-9]*"]
    For reference: [course/*]

- title: Explorers
  folder: explorers
  about: One question each, with sliders to move and a sentence that rewrites itself.
  groups:
    "": [explorers/*]

- title: How-to guides
  folder: guide
  about: Recipes for your own data, from reading a file to defending the decision.
  groups:
    "": [guide/*]

- title: Derivations
  folder: derivations
  about: The package's source, as it was written. Each page derives one idea, codes it and checks it by another route.
  groups:
    Foundations: [bayes, beta, accuracy, utility, costs, threshold, theorem]
    One patient: [bedside/action, bedside/*]
    A study: [study/study, study/examples, study/table, study/files, study/cells, study/*]
    Models:
      - models/posterior
      - models/fit
      - models/parametric
      - models/moments
      - models/normal
      - models/mcmc
      - models/custom
      - models/checks
      - models/bootstrap
      - models/empirical
      - models/cells
      - models/risk_curves
      - models/logistic
      - models/adaptive
      - models/*
    Choosing a test: [choice/strategy, choice/decision, choice/worlds, choice/limits, choice/caveats, choice/*]
    Change over time: [monitoring/lsc, monitoring/joint, monitoring/criterion, monitoring/change, monitoring/*]
    Charts: [charts/style, charts/plot, charts/*]
    Inside the explorers:
      [explore/open, explore/formula, explore/controls, explore/panel, explore/page, explore/explorer, explore/*]
    Inside the workbench:
      [explore/workbench, explore/boxes, explore/questions, explore/transfer, explore/plan, explore/bench]
    Supporting code: [api, display, validation, "*"]
