# The site's sections, and the reading order of each group of pages. A notebook is named by its path under nbs/,
# without the ending; "a/: b c" is short for a/b and a/c. One that is not named goes under the longest pattern that it
# fits, so a new notebook appears with no edit here. A section opens on its `index` notebook, if it has one, and a list.
- title: Course
  folder: course
  about: Lessons of about an hour, from a first positive result to a report for a committee.
  groups:
    Lessons: {course/: "[0-9]*"}
    For reference: {course/: "*"}

- title: Explorers
  folder: explorers
  about: One question each, with sliders to move and a sentence that rewrites itself.
  groups:
    "": {explorers/: "*"}

- title: How-to guides
  folder: guide
  about: Recipes for your own data, from reading a file to defending the decision.
  groups:
    Choosing a test:
      guide/: choose_a_test your_data workbench command charts models what_would_change more_data two_tests institution
    One patient:
      guide/: one_patient monitoring
    Background:
      guide/: hip_fracture misprints *

- title: Derivations
  folder: derivations
  about: The package's source. Each page derives one idea, codes it, and checks it by another route.
  groups:
    Foundations:
      /: bayes beta accuracy utility costs threshold theorem
    One patient:
      bedside/: action evidence bands measured dichotomy sequence joint independence roc auc cuts net_benefit *
    A study:
      study/: study examples outcome table files cells resolution *
    Models:
      models/: posterior fit parametric moments normal mcmc custom checks bootstrap empirical logistic *
    The default model:
      models/: adaptive cells risk_curves scales bells humps candidates averaging curve_draws
    Choosing a test:
      choice/: strategy decision worlds limits caveats weights counting cross_validation
    Defending the choice:
      choice/: certainty sweep robustness startup risk subgroups mix policies *
    The value of more data:
      choice/: information options preposterior sizing research rehearsal
    Two tests together:
      choice/: combined dependence joint plane rules family score pairs false_gains held_out
    Change over time:
      monitoring/:
        lsc scale joint criterion drift change comparison simulation visits precision series grid cohort averaged uncertain
        verdicts patients waiting *
    Charts:
      charts/: style plot parts patient likelihood roc distributions decision robustness * change monitoring
    Inside the explorers:
      explore/: open formula controls panel page explorer people markers stakes bayes value action threshold choice *
    Inside the workbench:
      explore/: workbench boxes questions transfer plan bench
    Inside the course:
      teaching/: "*"
    Supporting code:
      /: api report cli display estimate validation gaussian roots *
      models/: student ties
