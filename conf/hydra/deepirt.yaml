run:
  dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
sweep:
  dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}-sweep
  subdir: ${hydra.job.num}
output_subdir: null  # a job writes its own resolved config
job:
  name: deepirt
  chdir: false
help:
  app_name: deepirt train
  template: |
    Usage: deepirt train [-m] [GROUP=OPTION ...] [KEY=VALUE ...]

      deepirt train data=statics2011 model.N=5 refit=true
      deepirt train data=file data.path=answers.csv
      deepirt train -m model.N=5,10,20

    $APP_CONFIG_GROUPS
    The settings, with your overrides:

    $CONFIG
