"""The public names: all that is here is an attribute of `fhat`."""

from fhat.assessment.calibration import calibration
from fhat.assessment.confusion import confusion
from fhat.assessment.costs import cost_curve
from fhat.assessment.dependence import partial_dependence
from fhat.assessment.gains import gains
from fhat.assessment.importance import permutation_importance
from fhat.assessment.precision import precision_recall
from fhat.assessment.roc import auc_test, roc
from fhat.assessment.screening import compare_groups, plot_p_values
from fhat.core.errors import DataError, FhatWarning, FormulaError, NotFittedError, OptionError
from fhat.core.records import Finding
from fhat.core.storage.archive import load as load
from fhat.inference.multiple import adjust_p
from fhat.io.read import read_table
from fhat.models.baseline import Baseline
from fhat.models.classification import *
from fhat.models.effects import *
from fhat.models.forecasting import *
from fhat.models.imputation import *
from fhat.models.linear import *
from fhat.models.meta import *
from fhat.models.neural import *
from fhat.models.papers import *
from fhat.models.reasons import *
from fhat.models.selection import *
from fhat.models.shrinkage import *
from fhat.models.smoothing import *
from fhat.models.survival import *
from fhat.models.svm import *
from fhat.models.trees import *
from fhat.models.unsupervised import *
from fhat.numerics.objectives.families import Tweedie
from fhat.resample.folds import Folds, SomeFolds
from fhat.resample.validation import cross_validate
from fhat.studies.model.recommended import Recommended
from fhat.studies.study import study
from fhat.studies.table.exploration import explore
from fhat.tables import datasets
