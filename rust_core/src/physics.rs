//! The only module that speaks to the `rocketsim` crate, whose API still moves.

use std::{io, path::Path};

use glam::Vec3A;
use rocketsim::{
    Arena, ArenaConfig, ArenaEvent, ArenaMemWeightMode, BallState, BoostPadState, CarBodyConfig,
    CarControls, CarCore, CarState, GameMode, MutatorConfig, PhysState,
    consts::{self, TICK_RATE, TICK_TIME},
};
use serde::Deserialize;

use crate::{
    field::{BALL_MAX_SPEED, CAR_MAX_SPEED, FLIP_TORQUE_TIME},
    state::{Body, Car, CarIndex, Config, Controls, GameState, Hitbox, Team, Wheels},
};

/// Loads the collision meshes. Only the first successful call in a process has an effect.
pub fn load_meshes(folder: &Path) -> io::Result<()> {
    if rocketsim::is_initialized() {
        return Ok(());
    }
    rocketsim::init(folder, true)
}

/// The crate's index for each of RLGym's pads, and the reverse. The crate sorts by y, which RLGym does not quite do.
fn crate_pad(rlgym_pad: usize) -> usize {
    match rlgym_pad {
        13 => 14,
        14 => 13,
        19 => 20,
        20 => 19,
        same => same,
    }
}

/// The mutators that RLGym's `GameConfig` has no field for.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BoostRules {
    /// A multiple of the game's acceleration.
    pub boost_strength: f32,
    /// Boost that a car regains each second.
    pub boost_recharge: f32,
    pub boost_pads: bool,
}

/// RLGym's engine names a car's victim for a quarter of a second after a bump or a demolition. The
/// crate's own cooldown is no substitute: it skips demolitions, and counts contacts that bump nothing.
pub const BUMP_TICKS: u32 = 30;

#[derive(Clone, Copy)]
struct Bump {
    victim: usize,
    tick: u64,
}

/// The ticks by which controls act late in RLBot, and in RLGym's engine unless it is told otherwise.
pub const RLBOT_DELAY: u32 = 1;

#[derive(Clone, Copy, Default)]
struct Input {
    acting: Controls,
    /// If the car's chosen controls have yet to act, the ticks until they do.
    wait: Option<u32>,
}

pub struct Physics {
    arena: Arena,
    /// What the arena was last set up for.
    config: Config,
    bodies: Vec<(Team, Hitbox)>,
    /// The latest that each car has dealt.
    bumps: Vec<Option<Bump>>,
    /// One for each car.
    inputs: Vec<Input>,
}

impl Physics {
    /// An arena without cars. `seed` decides where demolished cars come back.
    pub fn new(rules: BoostRules, seed: u64) -> Self {
        let usual = MutatorConfig::default();
        let mutators = MutatorConfig {
            boost_accel_ground: usual.boost_accel_ground * rules.boost_strength,
            boost_accel_air: usual.boost_accel_air * rules.boost_strength,
            recharge_boost_enabled: rules.boost_recharge > 0.0,
            recharge_boost_per_second: rules.boost_recharge,
            boost_pads_enabled: rules.boost_pads,
            ..usual
        };
        // A finer grid for the wheels' rays costs more in cache misses than it saves.
        let config = ArenaConfig::new(GameMode::Soccar)
            .with_mutators(mutators)
            .with_mem_weight_mode(ArenaMemWeightMode::Light);
        Self {
            arena: Arena::new_with_config(config.with_rng_seed(seed)),
            config: Config::default(),
            bodies: Vec::new(),
            bumps: Vec::new(),
            inputs: Vec::new(),
        }
    }

    /// Takes a state that has passed `state_check`.
    pub fn set_state(&mut self, state: &GameState) {
        self.set_config(state.config);
        self.set_bodies(&state.cars);
        self.bumps.clear();
        self.bumps.resize(state.cars.len(), None);
        self.inputs.clear();
        self.inputs.resize(state.cars.len(), Input::default());
        let arena = &mut self.arena;
        arena.set_ball_state(BallState {
            phys: to_crate(&state.ball),
            ..BallState::DEFAULT
        });
        // As in RLGym's engine, a ball that is set at rest hovers until something touches it.
        if [state.ball.linear_velocity, state.ball.angular_velocity] == [Vec3A::ZERO; 2] {
            arena.sleep_ball();
        }
        for (index, car) in state.cars.iter().enumerate() {
            arena.set_car_dodge_deadzone(index, state.config.dodge_deadzone);
            arena.set_car_state(index, core_of(car));
            arena.edit_car_state_full(index, |full| restore_history(car, full));
        }
        for (pad, &cooldown) in state.boost_pad_timers.iter().enumerate() {
            let pad_state = BoostPadState {
                cooldown,
                ..BoostPadState::DEFAULT
            };
            arena.set_boost_pad_state(crate_pad(pad), pad_state);
        }
        arena.clear_persistent_manifolds();
        for index in 0..state.cars.len() {
            arena.refresh_car_contacts(index);
        }
    }

    /// Has `car` take these controls after `delay` more ticks. Repeating a choice does not put it off.
    /// A car has room for one choice in waiting, so its delay must not exceed the time between two.
    #[expect(clippy::float_cmp, reason = "a repeated choice is a copy")]
    pub fn choose(&mut self, state: &mut GameState, car: usize, controls: Controls, delay: u32) {
        let chosen = std::mem::replace(&mut state.cars[car].controls, controls);
        let input = &mut self.inputs[car];
        match input.wait {
            Some(1..) if chosen == controls => return,
            Some(_) => input.acting = chosen,
            None => {}
        }
        input.wait = Some(delay);
    }

    /// Plays `ticks` ticks and brings `state` up to date. Touches and bumps are added to those it has.
    pub fn play(&mut self, state: &mut GameState, ticks: u32) {
        for _ in 0..ticks {
            self.tick(state);
        }
        self.read(state);
    }

    /// As RLGym's engine steps: `controls` has a row for each car, with its choice on each tick.
    pub fn step(
        &mut self,
        state: &mut GameState,
        ticks: usize,
        controls: &[Vec<Controls>],
        delay: u32,
    ) {
        state.clear_events();
        for tick in 0..ticks {
            for (car, choices) in controls.iter().enumerate() {
                self.choose(state, car, choices[tick], delay);
            }
            self.tick(state);
        }
        self.read(state);
    }

    fn read(&self, state: &mut GameState) {
        let ball = &self.arena.get_ball_state().phys;
        state.ball = from_crate(ball, BALL_MAX_SPEED, consts::ball::MAX_ANG_SPEED);
        for (index, car) in state.cars.iter_mut().enumerate() {
            read_car(self.arena.get_car_state(index), car);
            let recent =
                self.bumps[index].filter(|bump| state.tick_count - bump.tick <= BUMP_TICKS.into());
            let victim = car.bump_victim.get().or(recent.map(|bump| bump.victim));
            car.bump_victim = CarIndex::new(victim);
        }
        // Asking is costly, and a pad that was ready and has not been taken is still ready.
        for (pad, timer) in state.boost_pad_timers.iter_mut().enumerate() {
            if *timer != 0.0 {
                *timer = self.arena.get_boost_pad_state(crate_pad(pad)).cooldown;
            }
        }
    }

    fn tick(&mut self, state: &mut GameState) {
        for (index, (input, car)) in self.inputs.iter_mut().zip(&state.cars).enumerate() {
            if input.wait == Some(0) {
                input.acting = car.controls;
            }
            input.wait = input.wait.and_then(|ticks| ticks.checked_sub(1));
            // On every tick, since the crate lets go of a car's controls when it respawns.
            self.arena
                .set_car_controls(index, car_controls(&input.acting));
        }
        for event in self.arena.step_tick() {
            match event {
                ArenaEvent::CarHitBall(hit) => state.cars[hit.car_idx].ball_touches += 1,
                ArenaEvent::CarHitCar(hit) => {
                    let (victim, tick) = (hit.victim_car_idx, state.tick_count);
                    self.bumps[hit.bumper_car_idx] = Some(Bump { victim, tick });
                    // Rewards find a demolition through the victim, so even a long step must show it.
                    if hit.is_demo {
                        state.cars[hit.bumper_car_idx].bump_victim = CarIndex::new(Some(victim));
                    }
                }
                // Any time but 0 will do, as the step's end reads the real one.
                ArenaEvent::CarPickupBoost(pickup) => {
                    state.boost_pad_timers[crate_pad(pickup.boost_pad_idx)] = TICK_TIME;
                }
                _ => {}
            }
        }
        // The crate times only supersonic's grace period, and starts a jump's clock again when its thrust ends.
        for (index, car) in state.cars.iter_mut().enumerate() {
            let full = self.arena.get_car_state(index);
            // As in RLGym's engine, a wreck's clocks stand still.
            if full.is_demoed {
                continue;
            }
            let longer = |goes_on: bool, time: f32| if goes_on { time + TICK_TIME } else { 0.0 };
            car.supersonic_time = longer(full.is_supersonic, car.supersonic_time);
            car.jump_time = if full.is_jumping {
                full.jump_time()
            } else {
                longer(full.has_jumped, car.jump_time)
            };
        }
        state.tick_count += 1;
    }

    fn set_config(&mut self, config: Config) {
        if config != self.config {
            let usual = MutatorConfig::default();
            self.arena.set_mutator_config(MutatorConfig {
                gravity: usual.gravity * config.gravity,
                boost_used_per_second: usual.boost_used_per_second * config.boost_consumption,
                ..*self.arena.mutator_config()
            });
            self.config = config;
        }
    }

    fn set_bodies(&mut self, cars: &[Car]) {
        let bodies = cars.iter().map(|car| (car.team, car.hitbox));
        if bodies.clone().eq(self.bodies.iter().copied()) {
            return;
        }
        self.bodies = bodies.collect();
        self.arena.remove_cars();
        for &(team, hitbox) in &self.bodies {
            let team = match team {
                Team::Blue => rocketsim::Team::Blue,
                Team::Orange => rocketsim::Team::Orange,
            };
            self.arena.add_car(team, body_config(hitbox));
        }
    }
}

/// The middle of the top of a hitbox, in the car's own frame.
pub fn roof(hitbox: Hitbox) -> Vec3A {
    let body = body_config(hitbox);
    body.hitbox_pos_offset + Vec3A::Z * body.hitbox_size.z / 2.0
}

fn body_config(hitbox: Hitbox) -> CarBodyConfig {
    match hitbox {
        Hitbox::Octane => CarBodyConfig::OCTANE,
        Hitbox::Dominus => CarBodyConfig::DOMINUS,
        Hitbox::Plank => CarBodyConfig::PLANK,
        Hitbox::Breakout => CarBodyConfig::BREAKOUT,
        Hitbox::Hybrid => CarBodyConfig::HYBRID,
        Hitbox::Merc => CarBodyConfig::MERC,
    }
}

fn car_controls(controls: &Controls) -> CarControls {
    let [throttle, steer, pitch, yaw, roll, jump, boost, handbrake] = *controls;
    CarControls {
        throttle,
        steer,
        pitch,
        yaw,
        roll,
        jump: jump != 0.0,
        boost: boost != 0.0,
        handbrake: handbrake != 0.0,
    }
}

fn to_crate(body: &Body) -> PhysState {
    PhysState {
        pos: body.position,
        rot_mat: body.rotation_mtx,
        vel: body.linear_velocity,
        ang_vel: body.angular_velocity,
    }
}

/// The crate limits speeds as the next tick begins. RLGym's engine does it before they can be seen.
fn from_crate(phys: &PhysState, top_speed: f32, top_spin: f32) -> Body {
    Body {
        position: phys.pos,
        linear_velocity: phys.vel.clamp_length_max(top_speed),
        angular_velocity: phys.ang_vel.clamp_length_max(top_spin),
        rotation_mtx: phys.rot_mat,
    }
}

fn core_of(car: &Car) -> CarCore {
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "saturating is right for a timer"
    )]
    let jump_ticks = (car.jump_time * TICK_RATE).round() as u16;
    CarCore {
        phys: to_crate(&car.physics),
        boost: car.boost_amount,
        is_jumping: car.is_jumping,
        has_jumped: car.has_jumped,
        jump_ticks: jump_ticks.into(),
        has_double_jumped: car.has_double_jumped,
        air_time_since_jump: car.air_time_since_jump,
        has_flipped: car.has_flipped,
        is_flipping: car.is_flipping(),
        flip_time: flip_clock(car),
        flip_rel_torque: car.flip_torque,
        is_auto_flipping: car.is_autoflipping,
        auto_flip_timer: car.autoflip_timer,
        auto_flip_torque_scale: car.autoflip_direction,
        is_demoed: car.is_demoed(),
        demo_respawn_timer: car.demo_respawn_timer,
        ..CarCore::DEFAULT
    }
}

/// The crate's `flip_time`, which starts again when a flip's torque ends.
fn flip_clock(car: &Car) -> f32 {
    if car.is_flipping() {
        car.flip_time
    } else if car.has_flipped {
        car.flip_time - FLIP_TORQUE_TIME
    } else {
        // Anything less reads as a flip that has just ended, after which the car cannot pitch.
        consts::car::flip::PITCHLOCK_EXTRA_TIME
    }
}

/// Sets what RLGym's car holds and `CarCore` leaves out.
fn restore_history(car: &Car, full: &mut CarState) {
    full.handbrake_val = car.handbrake;
    full.is_boosting = car.boost_active_time > 0.0;
    full.boosting_time = car.boost_active_time;
    full.is_supersonic |= car.supersonic_time > 0.0;
    full.set_prev_controls(CarControls {
        jump: car.is_holding_jump,
        ..CarControls::DEFAULT
    });
}

fn read_car(full: &CarState, car: &mut Car) {
    let when = |active: bool, seconds: f32| if active { seconds } else { 0.0 };
    // RLGym counts from the start of a flip; the crate starts again when the torque ends.
    let flip_time = full.flip_time + when(!full.is_flipping, FLIP_TORQUE_TIME);
    // The crate lists the two sides in the other order from RLGym's engine.
    let wheels = Wheels::new(full.wheels_with_contact().map(|hit| hit.is_some())).sides_swapped();
    *car = Car {
        physics: from_crate(&full.phys, CAR_MAX_SPEED, consts::car::MAX_ANG_SPEED),
        demo_respawn_timer: when(full.is_demoed, full.demo_respawn_timer.max(TICK_TIME)),
        wheels_with_contact: wheels,
        boost_amount: full.boost,
        boost_active_time: full.boosting_time,
        handbrake: full.handbrake_val,
        is_jumping: full.is_jumping,
        has_jumped: full.has_jumped,
        is_holding_jump: full.prev_controls().jump,
        has_flipped: full.has_flipped,
        has_double_jumped: full.has_double_jumped,
        air_time_since_jump: full.air_time_since_jump,
        flip_time: when(full.has_flipped, flip_time),
        flip_torque: full.flip_rel_torque,
        is_autoflipping: full.is_auto_flipping,
        autoflip_timer: full.auto_flip_timer,
        autoflip_direction: full.auto_flip_torque_scale,
        ..*car
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_flip_locks_the_pitch_of_a_car_that_is_set() {
        let is_locked = |has_flipped, flip_time| {
            let core = core_of(&Car {
                flip_time,
                has_flipped,
                ..Car::default()
            });
            core.is_flipping || core.flip_time < consts::car::flip::PITCHLOCK_EXTRA_TIME
        };
        assert!(is_locked(true, 0.5) && is_locked(true, 0.9));
        assert!(!is_locked(true, 1.0) && !is_locked(false, 0.0));
    }

    #[test]
    fn a_car_is_read_within_the_games_limits() {
        let (mut full, mut car) = (CarState::default(), Car::default());
        full.phys.vel = Vec3A::X * 2310.0;
        full.phys.ang_vel = Vec3A::Y * 7.2;
        read_car(&full, &mut car);
        let body = car.physics;
        assert!(body.linear_velocity.abs_diff_eq(Vec3A::X * 2300.0, 0.01));
        assert!(body.angular_velocity.abs_diff_eq(Vec3A::Y * 5.5, 0.01));
    }
}
