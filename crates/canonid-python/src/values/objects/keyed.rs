//! An instance in key mode. It counts by its state, or is known to decide no answer, or is refused.

use canonid::{ErrorKind, Result, Segment, tag};
use pyo3::{intern, prelude::*, types::PyDict};

use super::{
    Object, Out, access,
    form::{Fields, Form},
    functions,
    known::Reader,
    plan,
    plan::Plan,
    type_name,
};
use crate::{
    cpython::Class,
    values::key::{Hidden, Mode, Owner, PRIVATE, Treatment},
};

impl<'py> Out<'_, 'py> {
    pub fn keyed_instance(&mut self, plan: &Plan, class: &Class<'py>, object: &Object<'py>) -> Result<()> {
        let Some((guide, mode)) = self.walker.key.as_ref().map(|key| (key.guide.clone(), key.mode)) else {
            return self.plain_instance(plan, class, object);
        };
        let rule = plan.key_rule(class, &guide).map_err(|raised| self.walker.raise(raised))?;
        // What the user has registered comes before our table.
        let is_registered = plan.rules.reduce.is_some() || plan.rules.visible_only;
        let treatment = if is_registered { Treatment::State } else { rule.treatment };
        if plan.is_inert || treatment == Treatment::Inert {
            self.walker.key.iter_mut().for_each(|key| key.leave_out(None, "decides no answer"));
            return self.writer.null();
        }
        if treatment == Treatment::Code || self.is_code(plan, object, &guide)? {
            let place = self.walker.key.as_mut().map_or(0, |key| key.events.code.place_of(object));
            return self.writer.tagged("code", |writer| writer.unsigned(place as u64));
        }
        self.meet(plan, class, object);
        if rule.is_keeper {
            self.walker.key.iter_mut().for_each(|key| _ = key.events.keepers.place_of(object));
        }
        if is_registered {
            return self.owned_instance(plan, class, object, None);
        }
        let reduce = rule.reduce.as_ref().filter(|_| !rule.is_view || mode != Mode::Raw);
        if let Some(reduced) = reduce.map(|reduce| reduce.bind(object.py()).call1((object,)))
            && !reduced.as_ref().is_ok_and(|reduced| reduced.is(object.py().NotImplemented()))
        {
            return self.privately(rule.is_private, |out| out.stand_in(plan, object, reduced));
        }
        if plan.hides_state && !plan.is_whole && !plan.is_bare {
            let serialized = guide.call_method1(intern!(object.py(), "serialized"), (object,));
            return self.privately(true, |out| out.stand_in(plan, object, serialized));
        }
        let owner = rule.sifts().then(|| Owner { rule: rule.clone(), instance: object.clone(), attribute: None });
        self.privately(rule.is_private, |out| out.owned_instance(plan, class, object, owner.as_ref()))
    }

    /// Whether this is a function or class that its name and shape would not identify, or not for long.
    fn is_code(&mut self, plan: &Plan, object: &Object<'py>, guide: &Object<'py>) -> Result<bool> {
        match plan.reader {
            Some((Reader::Function, _)) if functions::is_standard(object) => return Ok(false),
            Some((Reader::Function, _)) if functions::is_anonymous(object) && !self.context().is_by_name => {
                return Ok(true);
            }
            Some((Reader::Function, _)) => {}
            Some((Reader::Class, _))
                if Class::from_object(object)
                    .is_some_and(|class| !class.is_native() && !plan::of(&class).is_library) => {}
            _ => return Ok(false),
        }
        let is_library = guide.call_method1(intern!(object.py(), "is_library"), (object,));
        let is_library = is_library.and_then(|is| is.is_truthy()).map_err(|raised| self.walker.raise(raised))?;
        Ok(is_library && !(self.context().is_by_name && matches!(plan.reader, Some((Reader::Function, _)))))
    }

    /// Holds a model's set fields, extras and private attributes to what the key leaves out of its fields.
    pub fn sift_model_parts(&mut self, parts: &mut Fields<'py>, owner: Option<&Owner<'py>>) -> Result<()> {
        for (_, part) in parts {
            match (&mut *part, owner) {
                (Form::Tagged(tag::SET, members, _), _) => {
                    let Form::Members(names) = &mut **members else { continue };
                    for name in std::mem::take(names) {
                        if !matches!(&name, Form::Value(name) if self.is_left_out(name, owner)?) {
                            names.push(name);
                        }
                    }
                }
                (Form::Value(dict), Some(owner)) if dict.is_exact_instance_of::<PyDict>() => {
                    *part = Form::Attributes(dict.clone(), owner.clone());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_left_out(&mut self, field: &Object<'py>, owner: Option<&Owner<'py>>) -> Result<bool> {
        let name = access::string(field).unwrap_or_default();
        let by_rule = owner.map_or(Ok(false), |owner| owner.rule.leaves_out(field.py(), &name));
        let by_rule = by_rule.map_err(|raised| self.walker.raise(raised))?;
        Ok(by_rule || self.walker.key.as_mut().is_some_and(|key| key.ignores(&Segment::Key(name))))
    }

    /// Writes what a rule gave in an object's place.
    fn stand_in(&mut self, plan: &Plan, object: &Object<'py>, given: PyResult<Object<'py>>) -> Result<()> {
        match given {
            Err(hidden) if hidden.is_instance_of::<Hidden>(object.py()) => {
                Err(ErrorKind::Unsupported(format!("is a {}, {}", type_name(object), hidden.value(object.py()))).into())
            }
            given => self.reduced(plan, given),
        }
    }

    fn privately(&mut self, is_private: bool, write: impl FnOnce(&mut Out<'_, 'py>) -> Result<()>) -> Result<()> {
        if !is_private {
            return write(self);
        }
        self.walker.key.iter_mut().for_each(|key| key.events.has_private = true);
        self.tagged(PRIVATE, write)
    }
}
